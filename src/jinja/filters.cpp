#include "jinja/filters.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/error.h"
#include "base/text/numbers.h"
#include "jinja/formatting.h"
#include "jinja/operators.h"
#include "jinja/printing.h"
#include "jinja/sandbox.h"
#include "jinja/unicode.h"

namespace bitlens::jinja {
namespace {

template <auto transform>
Value text_filter(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  return transform(to_text(subject));
}

/// Unlike Python's title(), this starts words only after spaces, hyphens and opening brackets.
std::string title_after_separators(std::string_view text) {
  std::string result;
  for (bool in_word = false; !text.empty();) {
    const auto [bytes, code] = take_character(text);
    append(result, in_word ? to_lower(bytes) : to_upper(bytes));
    in_word = !is_space(code) && bytes.find_first_of("-({[<") == std::string_view::npos;
  }
  return result;
}

int64_t count_words(std::string_view text) {
  int64_t count = 0;
  for (bool in_word = false; !text.empty();) {
    const int32_t code = take_character(text).code;
    const bool was_in_word =
        std::exchange(in_word, is_letter(code) || is_digit(code) || code == '_');
    if (in_word && !was_in_word) ++count;
  }
  return count;
}

/// `text` without the white space and the plus sign that Python allows around a number.
std::string_view bare_number(std::string_view text) {
  Sandbox::spend(text.size());
  text = strip(text, Ends::both);
  if (text.starts_with('+')) text.remove_prefix(1);
  return text;
}

/// The integer that is the whole of `text`, if there is one.
std::optional<int64_t> parse_integer(std::string_view text, int base) {
  int64_t number = 0;
  const char* const end = text.data() + text.size();
  const std::from_chars_result result = std::from_chars(text.data(), end, number, base);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return number;
}

std::optional<double> convert_to_real(const Value& value) {
  value.require_defined();
  if (value.is_number()) return value.real();
  return value.is_string() ? parse_double(bare_number(value.string())) : std::nullopt;
}

/// An indentation given as a string or as a number of spaces.
std::string indentation(const Value& width) {
  return width.is_string() ? to_text(width) : repeat(" ", width.integer());
}

Value filter_abs(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  if (!subject.is_integer()) return std::fabs(subject.real());
  return subject.integer() < 0 ? negate(subject) : Value(subject.integer());
}

Value filter_default(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({{"default_value", ""}, {"boolean", false}});
  const bool is_missing = given[1].truthy() ? !subject.truthy() : subject.is_undefined();
  return is_missing ? given[0] : subject;
}

Value filter_escape(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  return Value::markup(to_html(subject));
}

Value filter_float(const Value& subject, const Arguments& arguments) {
  const Value fallback = arguments.bind({{"default", 0.0}})[0];
  const std::optional<double> number = convert_to_real(subject);
  return number ? Value(*number) : fallback;
}

Value filter_format(const Value& subject, const Arguments& arguments) {
  if (arguments.named.empty()) {
    return format_percent(to_text(subject), Value(arguments.positional, Value::Kind::tuple));
  }
  if (!arguments.positional.empty()) fail("format takes positional or named values, not both");
  return format_percent(to_text(subject), Value(arguments.named));
}

Value filter_indent(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({{"width", 4}, {"first", false}, {"blank", false}});
  const std::string indent = indentation(given[0]);
  const std::string text = subject.string() + "\n";  // Keeps a last empty line.
  const std::vector<std::string_view> lines = split_lines(text);
  std::string result = given[1].truthy() ? indent : "";
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i != 0) append(result, "\n");
    if (i != 0 && (given[2].truthy() || !lines[i].empty())) append(result, indent);
    append(result, lines[i]);
  }
  return result;
}

Value filter_int(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({{"default", 0}, {"base", 10}});
  if (subject.is_integer()) return subject.integer();
  if (subject.is_string()) {
    const int64_t base = given[1].integer();
    if (base < 2 || base > 36) fail("expected a base from 2 to 36, found {}", base);
    const auto number = parse_integer(bare_number(subject.string()), static_cast<int>(base));
    if (number) return *number;
  }
  const std::optional<double> number = convert_to_real(subject);
  return number && std::isfinite(*number) ? Value(truncate(*number)) : given[0];
}

Value filter_replace(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({"old", "new", {"count", Value()}});
  const int64_t count = given[2].is_none() ? -1 : given[2].integer();
  return replace(to_text(subject), to_text(given[0]), to_text(given[1]), count);
}

Value filter_round(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({{"precision", 0}, {"method", "common"}});
  const int64_t digits = std::clamp<int64_t>(given[0].integer(), -300, 300);
  const std::string& method = given[1].string();
  const double scale = std::pow(10.0, static_cast<double>(digits));
  if (method == "ceil") return std::ceil(subject.real() * scale) / scale;
  if (method == "floor") return std::floor(subject.real() * scale) / scale;
  if (method != "common") fail("unknown rounding method '{}'", method);
  if (digits < 0) {
    const double unit = std::pow(10.0, static_cast<double>(-digits));
    const double rounded = std::nearbyint(subject.real() / unit) * unit;
    return subject.is_integer() ? Value(truncate(rounded)) : Value(rounded);
  }
  if (subject.is_integer()) return subject.integer();
  // Printing rounds the exact binary value, as Python does; scaling first would round twice.
  const std::string decimal = fmt::format("{:.{}f}", subject.real(), digits);
  return parse_double(bare_number(decimal)).value_or(subject.real());
}

Value filter_string(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  return subject.is_string() ? subject : Value(to_text(subject));
}

Value filter_tojson(const Value& subject, const Arguments& arguments) {
  const Values given = arguments.bind({{"ensure_ascii", false},
                                       {"indent", Value()},
                                       {"separators", Value()},
                                       {"sort_keys", false}});
  JsonStyle style{.ensure_ascii = given[0].truthy(), .sort_keys = given[3].truthy()};
  if (!given[1].is_none()) {
    style.indent = indentation(given[1]);
    style.item_separator = ',';
  }
  if (!given[2].is_none()) {
    const Values separators = given[2].iterate();
    if (separators.size() != 2) fail("expected 2 separators, found {}", separators.size());
    style.item_separator = to_text(separators[0]);
    style.key_separator = to_text(separators[1]);
  }
  return to_json(subject, style);
}

Value filter_trim(const Value& subject, const Arguments& arguments) {
  const Value characters = arguments.bind({{"chars", Value()}})[0];
  return strip(to_text(subject), Ends::both, characters.is_none() ? nullptr : &characters.string());
}

constexpr auto kScalarFilters = std::to_array<NamedBuiltin>({
    {"abs", filter_abs},
    {"capitalize", text_filter<capitalize>},
    {"d", filter_default},
    {"default", filter_default},
    {"e", filter_escape},
    {"escape", filter_escape},
    {"float", filter_float},
    {"format", filter_format},
    {"indent", filter_indent},
    {"int", filter_int},
    {"lower", text_filter<to_lower>},
    {"replace", filter_replace},
    {"round", filter_round},
    {"safe", text_filter<Value::markup>},
    {"string", filter_string},
    {"title", text_filter<title_after_separators>},
    {"tojson", filter_tojson},
    {"trim", filter_trim},
    {"upper", text_filter<to_upper>},
    {"wordcount", text_filter<count_words>},
});

}  // namespace

Builtin get_filter(std::string_view name) {
  Builtin filter = find_builtin(kScalarFilters, name);
  if (filter == nullptr) filter = find_sequence_filter(name);
  if (filter == nullptr) fail("unknown filter '{}'", name);
  return filter;
}

}  // namespace bitlens::jinja
