#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "jinja/access.h"
#include "jinja/filters.h"
#include "jinja/operators.h"
#include "jinja/predicates.h"
#include "jinja/printing.h"
#include "jinja/sandbox.h"
#include "jinja/unicode.h"

namespace bitlens::jinja {
namespace {

Value make_generator(Values items) { return Value(std::move(items), Value::Kind::generator); }

/// Follows an `attribute` argument such as "function.name" or 0. A path of none is the item itself.
Value follow_path(Value item, const Value& path, const Value& fallback = Value()) {
  if (path.is_none()) return item;
  const std::string text = to_text(path);
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find('.', start), text.size());
    const std::string_view part = std::string_view(text).substr(start, end - start);
    int64_t index = 0;
    const char* const part_end = part.data() + part.size();
    const bool is_index =
        !part.empty() && std::from_chars(part.data(), part_end, index).ptr == part_end;
    item = get_item(item, is_index ? Value(index) : Value(part));
    if (item.is_undefined() && !fallback.is_none()) item = fallback;
    start = end + 1;
  }
  return item;
}

/// What `items` are compared by.
Values comparison_keys(const Values& items, const Value& path, const Value& case_sensitive) {
  Values keys;
  for (const Value& item : items) {
    const Value key = follow_path(item, path);
    const bool folds = key.is_string() && !case_sensitive.truthy();
    keys.push_back(folds ? Value(to_lower(key.string())) : key);
  }
  return keys;
}

Value sort_by_keys(const Values& items, const Values& keys, const Value& reverse) {
  Values sorted;
  for (const size_t index : sorted_order(keys, reverse.truthy())) sorted.push_back(items[index]);
  return Value(std::move(sorted));
}

Value filter_dictsort(const Value& subject, const Arguments& arguments) {
  const Values given =
      arguments.bind({{"case_sensitive", false}, {"by", "key"}, {"reverse", false}});
  const std::string& by = given[1].string();
  if (by != "key" && by != "value") fail("dictsort sorts by 'key' or 'value', not '{}'", by);
  const Values pairs = entry_tuples(subject.entries());
  return sort_by_keys(pairs, comparison_keys(pairs, by == "key" ? 0 : 1, given[0]), given[2]);
}

Value filter_sort(const Value& subject, const Arguments& arguments) {
  const Values given =
      arguments.bind({{"reverse", false}, {"case_sensitive", false}, {"attribute", Value()}});
  const Values items = subject.iterate();
  Values keys = comparison_keys(items, given[2], given[1]);
  // Jinja compares lists of keys, so keys that are equal need not have an order.
  for (Value& key : keys) key = Value(Values{key});
  return sort_by_keys(items, keys, given[0]);
}

template <bool largest>
Value filter_extreme(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({{"case_sensitive", false}, {"attribute", Value()}});
  const Values items = subject.iterate();
  if (items.empty()) return Value::undefined("an empty sequence has no least or greatest item");
  return items[sorted_order(comparison_keys(items, given[1], given[0]), largest).front()];
}

Value filter_unique(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({{"case_sensitive", false}, {"attribute", Value()}});
  const Values items = subject.iterate();
  const Values keys = comparison_keys(items, given[1], given[0]);
  Entries seen;
  Values distinct;
  for (size_t i = 0; i < items.size(); ++i) {
    set_entry(seen, keys[i], true);
    if (seen.size() > distinct.size()) distinct.push_back(items[i]);
  }
  return make_generator(std::move(distinct));
}

Value filter_first(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  const Values items = subject.iterate(1);
  return items.empty() ? Value::undefined("an empty sequence has no first item") : items.front();
}

Value filter_last(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  if (subject.length() == 0) return Value::undefined("an empty sequence has no last item");
  return subject.is_dict() ? subject.entries().back().first : get_item(subject, -1);
}

Value filter_items(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  return make_generator(subject.is_undefined() ? Values() : entry_tuples(subject.entries()));
}

Value filter_join(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({{"d", ""}, {"attribute", Value()}});
  const std::string separator = to_text(given[0]);
  const Values items = subject.iterate();
  std::string result;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i != 0) append(result, separator);
    append(result, to_text(follow_path(items[i], given[1])));
  }
  return result;
}

Value filter_length(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  return subject.length();
}

Value filter_list(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  return Value(subject.iterate());
}

Value filter_map(const Value& subject, const Arguments& arguments) {
  Values items = subject.truthy() ? subject.iterate() : Values();
  if (arguments.positional.empty()) {
    const Values given = arguments.bind({"attribute", {"default", Value()}});
    for (Value& item : items) item = follow_path(item, given[0], given[1]);
  } else if (!items.empty()) {
    // map('map', 'map', ...) recurses without passing through the evaluator.
    constexpr int kMaxNestedMaps = 16;
    thread_local int nested_maps = 0;
    const DepthGuard guard(nested_maps, kMaxNestedMaps);
    const Builtin filter = get_filter(arguments.positional[0].string());
    const Arguments rest = arguments.without_first(1);
    Sandbox::spend(items.size() * (1 + rest.positional.size() + rest.named.size()) * kStepWork);
    for (Value& item : items) item = filter(item, rest);
  }
  return make_generator(std::move(items));
}

Value select_items(const Value& subject, const Value& path, const Arguments& arguments, bool keep) {
  if (!subject.truthy()) return make_generator({});
  const bool has_test = !arguments.positional.empty();
  const Builtin test = has_test ? get_test(arguments.positional[0].string()) : nullptr;
  const Arguments rest = arguments.without_first(has_test ? 1 : 0);
  Values selected;
  for (const Value& item : subject.iterate()) {
    const Value tested = follow_path(item, path);
    const bool passes = has_test ? test(tested, rest).truthy() : tested.truthy();
    if (passes == keep) selected.push_back(item);
  }
  return make_generator(std::move(selected));
}

template <bool keep>
Value filter_select(const Value& subject, const Arguments& arguments) {
  return select_items(subject, Value(), arguments, keep);
}

template <bool keep>
Value filter_select_by_attribute(const Value& subject, const Arguments& arguments) {
  const Arguments rest = arguments.without_first(1);
  return select_items(subject, arguments.positional[0], rest, keep);
}

Value filter_reverse(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  if (subject.is_string()) return get_slice(subject, Value(), Value(), -1);
  Values items = subject.iterate();
  std::reverse(items.begin(), items.end());
  // Python cannot walk a generator backwards, so Jinja makes a list of it.
  if (subject.kind() == Value::Kind::generator) return Value(std::move(items));
  return make_generator(std::move(items));
}

Value filter_sum(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({{"attribute", Value()}, {"start", 0}});
  Value total = given[1];
  for (const Value& item : subject.iterate()) {
    total = apply_operator("+", total, follow_path(item, given[0]));
  }
  return total;
}

constexpr auto kSequenceFilters = std::to_array<NamedBuiltin>({
    {"count", filter_length},
    {"dictsort", filter_dictsort},
    {"first", filter_first},
    {"items", filter_items},
    {"join", filter_join},
    {"last", filter_last},
    {"length", filter_length},
    {"list", filter_list},
    {"map", filter_map},
    {"max", filter_extreme<true>},
    {"min", filter_extreme<false>},
    {"reject", filter_select<false>},
    {"rejectattr", filter_select_by_attribute<false>},
    {"reverse", filter_reverse},
    {"select", filter_select<true>},
    {"selectattr", filter_select_by_attribute<true>},
    {"sort", filter_sort},
    {"sum", filter_sum},
    {"unique", filter_unique},
});

}  // namespace

Builtin find_sequence_filter(std::string_view name) { return find_builtin(kSequenceFilters, name); }

}  // namespace bitlens::jinja
