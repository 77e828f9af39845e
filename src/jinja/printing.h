#pragma once

#include <optional>
#include <string>

#include "jinja/value.h"

namespace bitlens::jinja {

/// Python's str(). Throws for what Python prints as an address, such as a function.
std::string to_text(const Value& value);

/// Python's repr().
std::string to_repr(const Value& value);

/// The value's text with HTML escaped, unless it is marked safe.
std::string to_html(const Value& value);

/// The options of Python's json.dumps().
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
};

std::string to_json(const Value& value, const JsonStyle& style);

}  // namespace bitlens::jinja
