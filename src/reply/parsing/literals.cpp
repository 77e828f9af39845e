#include "reply/parsing/literals.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/text/utf8.h"
#include "grammar/schema/keywords.h"
#include "reply/syntax.h"

namespace bitlens::reply {
namespace {

/// Translates the string that starts `rest`, and takes it off. Returns whether it is closed.
bool translate_string(std::string_view& rest, std::string_view quote, bool has_escapes,
                      std::string& json) {
  rest.remove_prefix(quote.size());
  json += '"';
  for (size_t end = rest.find(quote); end != std::string_view::npos;) {
    const size_t plain = has_escapes ? std::min(rest.substr(0, end).find('\\'), end) : end;
    json += escape_json(rest.substr(0, plain));
    rest.remove_prefix(plain);
    if (plain == end) {
      rest.remove_prefix(quote.size());
      json += '"';
      return true;
    }
    const size_t escape = translate_escape(rest, json);
    if (escape == 0) break;
    rest.remove_prefix(escape);
    end = plain + escape <= end ? end - plain - escape : rest.find(quote);
  }
  return false;
}

/// Translates the number, word or bare key that starts `rest`, and takes it off.
void translate_word(std::string_view& rest, std::string& json) {
  std::string_view word = rest.substr(0, rest.find_first_of("{}[](),:"));
  rest.remove_prefix(word.size());
  word = word.substr(0, word.find_last_not_of(kWhitespace) + 1);
  if (rest.starts_with(':')) {
    json += dump_json(word);
  } else {
    json += word == "True"                     ? "true"
            : word == "False"                  ? "false"
            : word == "None" || word == "none" ? "null"
                                               : word;
  }
}

/// Calls `visit` on a schema and on those that it is made of, through references and branches.
void visit_parts(const OrderedJson& schema, const OrderedJson& root, int& visits_left,
                 const std::function<void(const OrderedJson&)>& visit) {
  if (!schema.is_object() || --visits_left < 0) return;
  visit(schema);
  if (schema.contains("$ref") && schema["$ref"].is_string())
    visit_parts(grammar::resolve_reference(root, schema["$ref"]), root, visits_left, visit);
  for (const char* keyword : {"allOf", "anyOf", "oneOf"}) {
    if (!schema.contains(keyword)) continue;
    for (const OrderedJson& part : schema[keyword]) visit_parts(part, root, visits_left, visit);
  }
}

void add_types(const OrderedJson& schema, std::set<std::string>& types) {
  for (const auto& [keyword, value] : schema.items()) {
    if (keyword == "const") types.insert(value.type_name());
    if (keyword != "type" && keyword != "enum") continue;
    for (const OrderedJson& item : value)
      types.insert(keyword == "type" && item.is_string() ? item.get<std::string>()
                                                         : item.type_name());
  }
}

}  // namespace

size_t Nesting::read(std::string_view text) {
  const bool takes_own = !own_quote_.empty() && (open_quote_.empty() || open_quote_ == own_quote_);
  if (takes_own && text.starts_with(own_quote_)) {
    open_quote_ = open_quote_.empty() ? own_quote_ : "";
    return own_quote_.size();
  }
  if (takes_own && own_quote_.starts_with(text)) return 0;
  const char byte = text[0];
  if (open_quote_.empty()) {
    if (byte == '"' || byte == '\'') open_quote_ = byte;
    if (byte == '{' || byte == '[' || byte == '(') ++depth_;
    if (byte == '}' || byte == ']' || byte == ')') --depth_;
  } else if (!takes_own) {
    if (byte == '\\') return text.size() > 1 ? 2 : 0;
    if (byte == open_quote_[0]) open_quote_.clear();
  }
  return 1;
}

std::string escape_json(std::string_view text) {
  const std::string quoted = dump_json(text);
  return quoted.substr(1, quoted.size() - 2);
}

size_t translate_escape(std::string_view text, std::string& json) {
  if (text.size() < 2) return 0;
  const char letter = text[1];
  if (std::string_view("\"\\/bfnrt'").find(letter) != std::string_view::npos) {
    json += letter == '\'' ? "'" : text.substr(0, 2);
    return 2;
  }
  const size_t size = 2 + (letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0);
  uint32_t code = 0;
  const char* end = text.data() + std::min(size, text.size());
  const bool is_hex = std::from_chars(text.data() + 2, end, code, 16).ptr == end;
  if (is_hex && text.size() < size) return 0;
  if (!is_hex || size == 2 || code > 0x10FFFF) {  // Python keeps the backslash of any other.
    json += "\\\\";
    return 1;
  }
  json +=
      code > 0xFFFF ? encode_character(static_cast<int32_t>(code)) : fmt::format("\\u{:04x}", code);
  return size;
}

std::optional<std::string> literal_to_json(std::string_view literal, std::string_view own_quote) {
  std::string json;
  for (literal = without_leading_space(literal); !literal.empty();
       literal = without_leading_space(literal)) {
    const bool is_own = !own_quote.empty() && literal.starts_with(own_quote);
    const size_t mark = std::string_view("{}[](),:").find(literal[0]);
    if (is_own || literal[0] == '"' || literal[0] == '\'') {
      if (!translate_string(literal, is_own ? own_quote : literal.substr(0, 1), !is_own, json))
        return std::nullopt;
    } else if (mark != std::string_view::npos) {
      json += "{}[][],:"[mark];
      literal.remove_prefix(1);
    } else {
      translate_word(literal, json);
    }
  }
  try {
    parse_json(json);
  } catch (const Error&) {
    return std::nullopt;
  }
  return json;
}

std::set<std::string> argument_types(const Tool& tool, const std::string& key) {
  const OrderedJson& root = tool.parameters.json();
  std::set<std::string> types;
  int visits_left = 200;
  const auto add_from = [&](const OrderedJson& object) {
    const bool is_declared = object.contains("properties") && object["properties"].contains(key);
    if (!is_declared && !object.contains("additionalProperties")) return;
    visit_parts(is_declared ? object["properties"][key] : object["additionalProperties"], root,
                visits_left, [&](const OrderedJson& part) { add_types(part, types); });
  };
  try {
    visit_parts(root, root, visits_left, add_from);
  } catch (const Error&) {
    return {};  // A tool that is not strict may have a faulty reference.
  }
  return types;
}

std::string untyped_to_json(std::string_view text, const std::set<std::string>& types) {
  const std::optional<std::string> json = literal_to_json(text, "");
  if (!json) return dump_json(text);
  const std::string type = parse_json(*json).type_name();
  const bool is_allowed = types.contains(type) || (type == "number" && types.contains("integer"));
  const bool is_string = type == "string" || (types.contains("string") && !is_allowed);
  return is_string ? dump_json(text) : *json;
}

}  // namespace bitlens::reply
