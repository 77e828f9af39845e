#include "jinja/printing.h"

#include <cmath>

#include "base/error.h"
#include "jinja/operators.h"
#include "jinja/sandbox.h"
#include "jinja/unicode.h"

namespace bitlens::jinja {
namespace {

std::string real_repr(double value) {
  if (std::isnan(value)) return "nan";
  // fmt picks the same digits as Python, and turns to an exponent at the same sizes.
  std::string text = fmt::format("{}", value);
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return text;
}

/// The escape that Python and JSON share for `code` within `quote`, or nothing.
std::string_view common_escape(int32_t code, char quote) {
  if (code == quote) return quote == '"' ? "\\\"" : "\\'";
  switch (code) {
    case '\\': return "\\\\";
    case '\n': return "\\n";
    case '\r': return "\\r";
    case '\t': return "\\t";
    default: return {};
  }
}

std::string string_repr(std::string_view text) {
  const bool has_single = text.find('\'') != std::string_view::npos;
  const bool has_double = text.find('"') != std::string_view::npos;
  const char quote = has_single && !has_double ? '"' : '\'';
  std::string result(1, quote);
  while (!text.empty()) {
    const auto [bytes, code] = take_character(text);
    if (const std::string_view escape = common_escape(code, quote); !escape.empty()) {
      append(result, escape);
    } else if (is_printable(code)) {
      append(result, bytes);
    } else if (code <= 0xFF) {
      append(result, fmt::format("\\x{:02x}", code));
    } else if (code <= 0xFFFF) {
      append(result, fmt::format("\\u{:04x}", code));
    } else {
      append(result, fmt::format("\\U{:08x}", code));
    }
  }
  return result + quote;
}

std::string items_repr(const Values& items) {
  std::string result;
  for (const Value& item : items) {
    if (!result.empty()) append(result, ", ");
    append(result, to_repr(item));
  }
  return result;
}

std::string entries_repr(const Entries& entries) {
  std::string result;
  for (const auto& [key, value] : entries) {
    if (!result.empty()) append(result, ", ");
    append(result, to_repr(key) + ": " + to_repr(value));
  }
  return result;
}

class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, std::string& output) : style_(style), output_(output) {}

  void write(const Value& value, int depth) {
    Sandbox::spend(kStepWork);
    if (value.is_string()) {
      write_string(value.string());
    } else if (value.is_list_or_tuple()) {
      write_array(value.items(), depth);
    } else if (value.is_dict()) {
      write_object(value.entries(), depth);
    } else {
      append(output_, scalar_text(value));
    }
  }

 private:
  static std::string scalar_text(const Value& value) {
    value.require_defined();
    if (value.is_none()) return "null";
    if (value.kind() == Value::Kind::boolean) return value.truthy() ? "true" : "false";
    if (!value.is_number()) fail("cannot write a {} as JSON", value.type_name());
    if (std::isnan(value.real())) return "NaN";
    if (std::isinf(value.real())) return value.real() > 0 ? "Infinity" : "-Infinity";
    return to_repr(value);
  }

  void write_string(std::string_view text) {
    append(output_, "\"");
    while (!text.empty()) {
      const auto [bytes, code] = take_character(text);
      if (const std::string_view escape = common_escape(code, '"'); !escape.empty()) {
        append(output_, escape);
      } else if (code == '\b' || code == '\f') {
        append(output_, code == '\b' ? "\\b" : "\\f");
      } else if (code >= ' ' && (code <= '~' || !style_.ensure_ascii)) {
        append(output_, bytes);
      } else if (code <= 0xFFFF) {
        append(output_, fmt::format("\\u{:04x}", code));
      } else {
        const int32_t high_surrogate = 0xD800 + ((code - 0x10000) >> 10);
        const int32_t low_surrogate = 0xDC00 + (code & 0x3FF);
        append(output_, fmt::format("\\u{:04x}\\u{:04x}", high_surrogate, low_surrogate));
      }
    }
    append(output_, "\"");
  }

  void start_line(int depth) {
    if (style_.indent) append(output_, "\n" + repeat(*style_.indent, depth));
  }

  void write_array(const Values& items, int depth) {
    append(output_, "[");
    for (size_t i = 0; i < items.size(); ++i) {
      if (i != 0) append(output_, style_.item_separator);
      start_line(depth + 1);
      write(items[i], depth + 1);
    }
    if (!items.empty()) start_line(depth);
    append(output_, "]");
  }

  void write_object(const Entries& entries, int depth) {
    Values keys;
    for (const auto& entry : entries) keys.push_back(entry.first);
    const std::vector<size_t> order = style_.sort_keys ? sorted_order(keys) : std::vector<size_t>();
    append(output_, "{");
    for (size_t i = 0; i < entries.size(); ++i) {
      const auto& [key, value] = entries[style_.sort_keys ? order[i] : i];
      if (i != 0) append(output_, style_.item_separator);
      start_line(depth + 1);
      write_string(key.is_string() ? key.string() : scalar_text(key));
      append(output_, style_.key_separator);
      write(value, depth + 1);
    }
    if (!entries.empty()) start_line(depth);
    append(output_, "}");
  }

  const JsonStyle& style_;
  std::string& output_;
};

}  // namespace

std::string to_text(const Value& value) {
  if (value.is_undefined()) return {};
  if (!value.is_string()) return to_repr(value);
  Sandbox::spend(value.string().size());
  return value.string();
}

std::string to_repr(const Value& value) {
  Sandbox::spend(kStepWork);
  switch (value.kind()) {
    case Value::Kind::undefined: return "Undefined";
    case Value::Kind::none: return "None";
    case Value::Kind::boolean: return value.truthy() ? "True" : "False";
    case Value::Kind::integer: return std::to_string(value.integer());
    case Value::Kind::real: return real_repr(value.real());
    case Value::Kind::string:
      if (value.is_markup()) return "Markup(" + string_repr(value.string()) + ")";
      return string_repr(value.string());
    case Value::Kind::list: return "[" + items_repr(value.items()) + "]";
    case Value::Kind::tuple:
      return "(" + items_repr(value.items()) + (value.length() == 1 ? ",)" : ")");
    case Value::Kind::dict: return "{" + entries_repr(value.entries()) + "}";
    default: fail("cannot print a {}", value.type_name());
  }
}

std::string to_html(const Value& value) {
  if (value.is_markup()) return value.string();
  std::string text = replace(to_text(value), "&", "&amp;");
  text = replace(text, "<", "&lt;");
  text = replace(text, ">", "&gt;");
  text = replace(text, "'", "&#39;");
  return replace(text, "\"", "&#34;");
}

std::string to_json(const Value& value, const JsonStyle& style) {
  std::string output;
  JsonWriter(style, output).write(value, 0);
  return output;
}

}  // namespace bitlens::jinja
