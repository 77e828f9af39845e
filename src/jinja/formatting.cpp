#include "jinja/formatting.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "jinja/operators.h"
#include "jinja/printing.h"
#include "jinja/sandbox.h"
#include "jinja/unicode.h"

namespace bitlens::jinja {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";

/// Removes and returns the longest start of `text` that is made of `allowed`.
std::string_view take_span(std::string_view& text, std::string_view allowed) {
  const std::string_view span = text.substr(0, text.find_first_not_of(allowed));
  text.remove_prefix(span.size());
  return span;
}

/// Formats by a specification of Python's format(), whose syntax fmt shares.
std::string format_field(const Value& value, std::string_view specification) {
  if (specification.empty()) return to_text(value);
  constexpr size_t kMaxWidthDigits = 3;
  for (std::string_view rest = specification; !rest.empty();) {
    const size_t digits = take_span(rest, kDecimalDigits).size();
    if (digits > kMaxWidthDigits || rest.starts_with('{')) {
      fail("unsupported format '{}'", specification);
    }
    if (digits == 0) rest.remove_prefix(1);
  }
  const std::string pattern = "{:" + std::string(specification) + "}";
  const bool wants_real = std::string_view("efg").find(specification.back()) != std::string::npos;
  try {
    if (value.is_string()) return fmt::format(fmt::runtime(pattern), value.string());
    if (value.is_integer() && !wants_real) {
      return fmt::format(fmt::runtime(pattern), value.integer());
    }
    return fmt::format(fmt::runtime(pattern), value.real());
  } catch (const std::runtime_error&) {
    fail("cannot format a {} as '{}'", value.type_name(), specification);
  }
}

/// Formats `value` by the conversion that starts `pattern`, such as "05.1f", and removes that.
std::string take_conversion(std::string_view& pattern, const Value& value) {
  const std::string_view flags = take_span(pattern, "-+0 ");
  const std::string size(take_span(pattern, ".0123456789"));
  if (pattern.empty()) fail("the format ends within a conversion");
  const char type = pattern.front();
  pattern.remove_prefix(1);

  const auto has_flag = [&](char flag) { return flags.find(flag) != std::string_view::npos; };
  if (type == 's' || type == 'r') {
    const std::string text = type == 's' ? to_text(value) : to_repr(value);
    return format_field(text, (has_flag('-') ? "<" : ">") + size);
  }
  std::string specification = has_flag('-') ? "<" : "";
  if (has_flag('+') || has_flag(' ')) specification += has_flag('+') ? '+' : ' ';
  if (has_flag('0') && !has_flag('-')) specification += '0';
  specification += size;
  if (type == 'd' || type == 'i') return format_field(truncate(value), specification + 'd');
  if (std::string_view("oxXefg").find(type) == std::string_view::npos) {
    fail("unsupported conversion '%{}'", type);
  }
  return format_field(value, specification + type);
}

const Value& named_field(const Entries& entries, std::string_view name) {
  const Value* value = find_entry(entries, name);
  if (value == nullptr) fail("the format has no value for '{}'", name);
  return *value;
}

const Value& positional_field(const Values& values, size_t index) {
  if (index >= values.size()) fail("the format needs more than {} values", values.size());
  return values[index];
}

/// The text for the inside of one pair of braces.
std::string fill_field(std::string_view field, const Arguments& arguments, size_t& next_index) {
  const size_t colon = std::min(field.find(':'), field.size());
  const std::string_view specification = field.substr(std::min(colon + 1, field.size()));
  std::string_view name = field.substr(0, colon);
  const bool wants_repr = name.ends_with("!r");
  if (wants_repr || name.ends_with("!s")) name.remove_suffix(2);

  size_t index = name.empty() ? next_index++ : SIZE_MAX;
  const char* const end = name.data() + name.size();
  const bool is_position = std::from_chars(name.data(), end, index).ptr == end;
  const Value& value = is_position ? positional_field(arguments.positional, index)
                                   : named_field(arguments.named, name);
  return format_field(wants_repr ? Value(to_repr(value)) : value, specification);
}

}  // namespace

std::string format_percent(std::string_view pattern, const Value& values) {
  const Values positional = values.kind() == Value::Kind::tuple ? values.iterate() : Values{values};
  size_t used = 0;
  std::string result;
  for (size_t percent = 0; (percent = pattern.find('%')) != std::string_view::npos;) {
    Sandbox::spend(kStepWork);
    append(result, pattern.substr(0, percent));
    pattern.remove_prefix(percent + 1);
    if (pattern.starts_with('%')) {
      append(result, "%");
      pattern.remove_prefix(1);
    } else if (pattern.starts_with('(')) {
      const size_t close = pattern.find(')');
      if (close == std::string_view::npos) fail("the format has an unmatched '('");
      const Value& value = named_field(values.entries(), pattern.substr(1, close - 1));
      pattern.remove_prefix(close + 1);
      append(result, take_conversion(pattern, value));
    } else {
      append(result, take_conversion(pattern, positional_field(positional, used++)));
    }
  }
  if (used < positional.size() && !values.is_dict()) {
    fail("the format takes {} values, found {}", used, positional.size());
  }
  append(result, pattern);
  return result;
}

std::string format_braces(std::string_view pattern, const Arguments& arguments) {
  size_t next_index = 0;
  std::string result;
  for (size_t brace = 0; (brace = pattern.find_first_of("{}")) != std::string_view::npos;) {
    Sandbox::spend(kStepWork);
    append(result, pattern.substr(0, brace));
    pattern.remove_prefix(brace);
    if (pattern.starts_with("{{") || pattern.starts_with("}}")) {
      append(result, pattern.substr(0, 1));
      pattern.remove_prefix(2);
      continue;
    }
    const size_t close = pattern.find('}');
    if (close == 0 || close == std::string_view::npos) fail("the format has an unmatched brace");
    append(result, fill_field(pattern.substr(1, close - 1), arguments, next_index));
    pattern.remove_prefix(close + 1);
  }
  append(result, pattern);
  return result;
}

}  // namespace bitlens::jinja
