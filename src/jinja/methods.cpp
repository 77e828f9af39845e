#include "jinja/methods.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "jinja/access.h"
#include "jinja/arguments.h"
#include "jinja/formatting.h"
#include "jinja/sandbox.h"
#include "jinja/unicode.h"

namespace bitlens::jinja {
namespace {

class BoundMethod : public Object {
 public:
  BoundMethod(Value subject, Builtin method) : subject_(std::move(subject)), method_(method) {}
  std::string_view type_name() const override { return "method"; }
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override { return method_(subject_, arguments); }

 private:
  Value subject_;
  Builtin method_;
};

template <auto transform>
Value string_transform(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  return transform(subject.string());
}

template <bool (*has_property)(int32_t)>
bool all_characters(std::string_view text) {
  if (text.empty()) return false;
  while (!text.empty()) {
    if (!has_property(take_character(text).code)) return false;
  }
  return true;
}

bool is_letter_or_digit(int32_t code) { return is_letter(code) || is_digit(code); }

std::string title_after_uncased(std::string_view text) {
  std::string result;
  for (bool in_word = false; !text.empty();) {
    const std::string_view character = take_character(text).bytes;
    append(result, in_word ? to_lower(character) : to_upper(character));
    in_word = is_lower(character) || is_upper(character);
  }
  return result;
}

template <Ends ends>
Value string_strip(const Value& subject, const Arguments& arguments) {
  const Value characters = arguments.bind({{"chars", Value()}})[0];
  return strip(subject.string(), ends, characters.is_none() ? nullptr : &characters.string());
}

/// Removes the word at one end of `text`.
std::string_view take_word(std::string_view& text, Ends end) {
  const std::string_view whole = text;
  for (std::string_view rest = text; !rest.empty(); text = rest) {
    const Character next = end == Ends::left ? take_character(rest) : take_last_character(rest);
    if (is_space(next.code)) break;
  }
  return end == Ends::left ? whole.substr(0, whole.size() - text.size())
                           : whole.substr(text.size());
}

Values split_words(std::string_view text, int64_t max_splits, Ends from) {
  Values words;
  for (text = strip(text, from); !text.empty(); text = strip(text, from)) {
    if (std::ssize(words) == max_splits) {
      words.emplace_back(text);
      break;
    }
    words.emplace_back(take_word(text, from));
  }
  return words;
}

Values split_at(std::string_view text, std::string_view separator, int64_t max_splits, Ends from) {
  if (separator.empty()) fail("cannot split at an empty separator");
  Values parts;
  while (std::ssize(parts) != max_splits) {
    const size_t at = from == Ends::left ? find_first(text, separator) : find_last(text, separator);
    if (at == std::string_view::npos) break;
    const std::string_view before = text.substr(0, at);
    const std::string_view after = text.substr(at + separator.size());
    parts.emplace_back(from == Ends::left ? before : after);
    text = from == Ends::left ? after : before;
  }
  parts.emplace_back(text);
  return parts;
}

template <Ends from>
Value string_split(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({{"sep", Value()}, {"maxsplit", -1}});
  const int64_t max_splits = given[1].integer();
  Values parts = given[0].is_none()
                     ? split_words(subject.string(), max_splits, from)
                     : split_at(subject.string(), given[0].string(), max_splits, from);
  if (from == Ends::right) std::reverse(parts.begin(), parts.end());
  return Value(std::move(parts));
}

template <Ends from>
Value string_partition(const Value& subject, const Arguments& arguments) {
  const Value separator = arguments.bind({"sep"})[0];
  const Values parts = split_at(subject.string(), separator.string(), 1, from);
  Values result =
      parts.size() == 2 ? Values{parts[0], separator, parts[1]} : Values{subject, "", ""};
  if (from == Ends::right) std::swap(result.front(), result.back());
  return Value(std::move(result), Value::Kind::tuple);
}

Value string_splitlines(const Value& subject, const Arguments& arguments) {
  const bool keep_ends = arguments.bind({{"keepends", false}})[0].truthy();
  Values lines;
  for (const std::string_view line : split_lines(subject.string(), keep_ends)) {
    lines.emplace_back(line);
  }
  return Value(std::move(lines));
}

/// The arguments (part, start, end) of a method that searches within a range of a string.
struct StringSearch {
  StringSearch(const Value& subject, const Arguments& arguments) {
    const Values given = arguments.bind({"sub", {"start", Value()}, {"end", Value()}});
    part = given[0];
    const bool is_whole = given[1].is_none() && given[2].is_none();
    range = is_whole ? subject : get_slice(subject, given[1], given[2], Value());
    if (!given[1].is_none()) start = get_slice(subject, Value(), given[1], Value()).length();
  }

  Value part;
  Value range;
  int64_t start = 0;
};

bool has_affix(std::string_view text, std::string_view affix, Ends end) {
  Sandbox::spend(kStepWork + affix.size());
  return end == Ends::left ? text.starts_with(affix) : text.ends_with(affix);
}

template <Ends end>
Value string_has_affix(const Value& subject, const Arguments& arguments) {
  const StringSearch search(subject, arguments);
  const bool is_tuple = search.part.kind() == Value::Kind::tuple;
  for (const Value& affix : is_tuple ? search.part.iterate() : Values{search.part}) {
    if (has_affix(search.range.string(), affix.string(), end)) return true;
  }
  return false;
}

template <Ends end>
Value string_remove_affix(const Value& subject, const Arguments& arguments) {
  const Value affix = arguments.bind({"affix"})[0];
  const std::string_view text = subject.string();
  if (!has_affix(text, affix.string(), end)) return subject;
  const size_t size = affix.string().size();
  return text.substr(end == Ends::left ? size : 0, text.size() - size);
}

template <auto find>
Value string_find(const Value& subject, const Arguments& arguments) {
  const StringSearch search(subject, arguments);
  const std::string_view text = search.range.string();
  const size_t offset = find(text, search.part.string());
  if (offset == std::string_view::npos) return -1;
  return search.start + count_characters(text.substr(0, offset));
}

template <auto find>
Value string_index(const Value& subject, const Arguments& arguments) {
  Value index = string_find<find>(subject, arguments);
  if (index.integer() < 0) fail("the string does not contain the part given to index()");
  return index;
}

Value string_count(const Value& subject, const Arguments& arguments) {
  const StringSearch search(subject, arguments);
  if (search.part.string().empty()) return search.range.length() + 1;
  const Values parts = split_at(search.range.string(), search.part.string(), -1, Ends::left);
  return static_cast<int64_t>(parts.size() - 1);
}

Value string_replace(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({"old", "new", {"count", -1}});
  return replace(subject.string(), given[0].string(), given[1].string(), given[2].integer());
}

Value string_join(const Value& subject, const Arguments& arguments) {
  const Values parts = arguments.bind({"iterable"})[0].iterate();
  std::string result;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i != 0) append(result, subject.string());
    append(result, parts[i].string());
  }
  return result;
}

template <Ends text_end>
Value string_justify(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({"width", {"fillchar", " "}});
  const int64_t width = std::max<int64_t>(given[0].integer(), 0);
  const std::string padding = repeat(given[1].string(), width - subject.length());
  return text_end == Ends::left ? subject.string() + padding : padding + subject.string();
}

Value string_format(const Value& subject, const Arguments& arguments) {
  return format_braces(subject.string(), arguments);
}

Value list_count(const Value& subject, const Arguments& arguments) {
  const Value wanted = arguments.bind({"value"})[0];
  int64_t count = 0;
  for (const Value& item : subject.items()) count += equal(item, wanted) ? 1 : 0;
  return count;
}

Value list_index(const Value& subject, const Arguments& arguments) {
  const Value wanted = arguments.bind({"value"})[0];
  for (int64_t i = 0; i < subject.length(); ++i) {
    if (equal(subject.items()[i], wanted)) return i;
  }
  fail("the list does not contain the value given to index()");
}

Value container_copy(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  return subject;
}

Value dict_get(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({"key", {"default", Value()}});
  const Value* value = find_entry(subject.entries(), given[0]);
  return value != nullptr ? *value : given[1];
}

Value dict_keys(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  return Value(subject.iterate(), Value::Kind::view);
}

Value dict_values(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  Values values;
  for (const auto& entry : subject.entries()) values.push_back(entry.second);
  return Value(std::move(values), Value::Kind::view);
}

Value dict_items(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  return Value(entry_tuples(subject.entries()), Value::Kind::view);
}

constexpr auto kStringMethods = std::to_array<NamedBuiltin>({
    {"capitalize", string_transform<capitalize>},
    {"count", string_count},
    {"endswith", string_has_affix<Ends::right>},
    {"find", string_find<find_first>},
    {"format", string_format},
    {"index", string_index<find_first>},
    {"isalnum", string_transform<all_characters<is_letter_or_digit>>},
    {"isalpha", string_transform<all_characters<is_letter>>},
    {"isdigit", string_transform<all_characters<is_digit>>},
    {"islower", string_transform<is_lower>},
    {"isspace", string_transform<all_characters<is_space>>},
    {"isupper", string_transform<is_upper>},
    {"join", string_join},
    {"ljust", string_justify<Ends::left>},
    {"lower", string_transform<to_lower>},
    {"lstrip", string_strip<Ends::left>},
    {"partition", string_partition<Ends::left>},
    {"removeprefix", string_remove_affix<Ends::left>},
    {"removesuffix", string_remove_affix<Ends::right>},
    {"replace", string_replace},
    {"rfind", string_find<find_last>},
    {"rindex", string_index<find_last>},
    {"rjust", string_justify<Ends::right>},
    {"rpartition", string_partition<Ends::right>},
    {"rsplit", string_split<Ends::right>},
    {"rstrip", string_strip<Ends::right>},
    {"split", string_split<Ends::left>},
    {"splitlines", string_splitlines},
    {"startswith", string_has_affix<Ends::left>},
    {"strip", string_strip<Ends::both>},
    {"title", string_transform<title_after_uncased>},
    {"upper", string_transform<to_upper>},
});

constexpr auto kListMethods = std::to_array<NamedBuiltin>({
    {"copy", container_copy},
    {"count", list_count},
    {"index", list_index},
});

constexpr auto kDictMethods = std::to_array<NamedBuiltin>({
    {"copy", container_copy},
    {"get", dict_get},
    {"items", dict_items},
    {"keys", dict_keys},
    {"values", dict_values},
});

bool changes_subject(const Value& subject, std::string_view name) {
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::find(names.begin(), names.end(), name) != names.end();
  };
  if (subject.is_dict()) return is_one_of({"clear", "pop", "popitem", "setdefault", "update"});
  return subject.kind() == Value::Kind::list &&
         is_one_of({"append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"});
}

}  // namespace

std::optional<Value> find_method(const Value& subject, std::string_view name) {
  if (changes_subject(subject, name)) {
    return Value::undefined(
        fmt::format("a template may not change a {} with '{}'", subject.type_name(), name));
  }
  Builtin method = nullptr;
  if (subject.is_string()) method = find_builtin(kStringMethods, name);
  if (subject.is_list_or_tuple()) method = find_builtin(kListMethods, name);
  if (subject.is_dict()) method = find_builtin(kDictMethods, name);
  if (method == nullptr) return std::nullopt;
  return Value(std::make_unique<BoundMethod>(subject, method));
}

}  // namespace bitlens::jinja
