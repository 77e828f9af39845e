#include "grammar/keywords.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace bitlens::grammar {
namespace {

struct Keyword {
  std::string_view name;
  std::string_view value_types;  ///< The types that the keyword's value may have. Empty: any.
  std::string_view about;        ///< The type that it constrains, if only one.
};

constexpr Keyword kKeywords[] = {
    {"$ref", "string"},
    {"allOf", "array"},
    {"anyOf", "array"},
    {"oneOf", "array"},
    {"const"},
    {"enum", "array"},
    {"type", "string or array"},
    {"properties", "object", "object"},
    {"required", "array", "object"},
    {"additionalProperties", "object or boolean", "object"},
    {"items", "object or boolean", "array"},
    {"prefixItems", "array", "array"},
    {"minItems", "number", "array"},
    {"maxItems", "number", "array"},
    {"minLength", "number", "string"},
    {"maxLength", "number", "string"},
    {"pattern", "string", "string"},
    {"format", "string", "string"},
    {"minimum", "number", "number"},
    {"maximum", "number", "number"},
    {"exclusiveMinimum", "number", "number"},
    {"exclusiveMaximum", "number", "number"},
};

constexpr std::string_view kAnnotations[] = {
    "$comment",    "$defs",         "$id",     "$schema",  "default",  "definitions", "deprecated",
    "description", "discriminator", "example", "examples", "readOnly", "title",       "writeOnly"};

bool lists_values(const OrderedJson& constraints) {
  return constraints.contains("enum") || constraints.contains("const");
}

bool has_type(const OrderedJson& value, const std::set<std::string>& types) {
  const bool is_whole = value.is_number() && std::trunc(value.get<double>()) == value.get<double>();
  return types.empty() || types.contains(value.type_name()) ||
         (is_whole && types.contains("integer"));
}

bool have_disjoint_types(const OrderedJson& first, const OrderedJson& second) {
  if (!first.contains("type") || !second.contains("type")) return false;
  std::set<std::string> others = types_of(second);
  if (others.contains("number") || others.contains("integer")) others.insert({"number", "integer"});
  return std::ranges::none_of(types_of(first),
                              [&](const std::string& type) { return others.contains(type); });
}

}  // namespace

OrderedJson constraints_of(const OrderedJson& schema) {
  if (schema.is_boolean())
    return schema == true ? OrderedJson::object() : OrderedJson{{"enum", OrderedJson::array()}};
  if (!schema.is_object()) fail("expected a schema, found {}", schema.type_name());
  OrderedJson constraints = OrderedJson::object();
  for (const auto& [name, value] : schema.items()) {
    if (std::ranges::count(kAnnotations, name) > 0 || name.starts_with("x-")) continue;
    const Keyword* keyword = std::ranges::find(kKeywords, name, &Keyword::name);
    if (keyword == std::end(kKeywords)) fail("the keyword \"{}\" cannot be enforced", name);
    const std::string_view expected = keyword->value_types;
    if (!expected.empty() && expected.find(value.type_name()) == std::string_view::npos)
      fail("{}: expected {}, found {}", name, expected, value.type_name());
    constraints[name] = value;
  }
  return constraints;
}

OrderedJson combine(const OrderedJson& first, const OrderedJson& second) {
  // A keyword for "the rest" means what its own schema does not list, so it cannot be moved.
  for (const auto& [rest, listed] :
       {std::pair("additionalProperties", "properties"), std::pair("items", "prefixItems")}) {
    if ((first.contains(rest) && second.contains(listed)) ||
        (second.contains(rest) && first.contains(listed)))
      fail(R"("{}" cannot be enforced over the "{}" of another schema)", rest, listed);
  }
  OrderedJson both = first;
  for (const auto& [name, value] : second.items()) {
    if (both.value(name, value) != value) fail("\"{}\" cannot be enforced twice on a value", name);
    both[name] = value;
  }
  return both;
}

std::set<std::string> types_of(const OrderedJson& constraints) {
  std::set<std::string> types;
  if (!constraints.contains("type")) {
    for (const Keyword& keyword : kKeywords) {
      if (!keyword.about.empty() && constraints.contains(keyword.name))
        types.emplace(keyword.about);
    }
    return types;
  }
  if (constraints["type"].empty()) fail("type: expected a name, found none");
  for (const OrderedJson& type : constraints["type"]) {  // A string is a list of itself.
    if (!type.is_string()) fail("type: expected a name, found {}", type.type_name());
    types.insert(type.get<std::string>());
  }
  return types;
}

OrderedJson listed_values(const OrderedJson& constraints) {
  for (const auto& [name, value] : constraints.items()) {
    if (name != "type" && name != "enum" && name != "const")
      fail("\"{}\" cannot be enforced beside enum or const", name);
  }
  const OrderedJson only = constraints.value("const", OrderedJson());
  const std::set<std::string> types = types_of(constraints);
  OrderedJson values = OrderedJson::array();
  for (const OrderedJson& value : constraints.value("enum", OrderedJson::array({only}))) {
    if (has_type(value, types) && (!constraints.contains("const") || value == only))
      values.push_back(value);
  }
  return values;
}

bool are_disjoint(const OrderedJson& first, const OrderedJson& second) {
  if (have_disjoint_types(first, second)) return true;
  if (lists_values(first) && lists_values(second)) {
    const OrderedJson others = listed_values(second);
    const std::set<Json> sorted(others.begin(), others.end());
    const OrderedJson values = listed_values(first);
    return std::none_of(values.begin(), values.end(),
                        [&](const OrderedJson& value) { return sorted.contains(Json(value)); });
  }
  if (!first.contains("properties") || !second.contains("properties") ||
      first.value("type", OrderedJson()) != "object")
    return false;
  for (const OrderedJson& name : first.value("required", OrderedJson::array())) {
    const auto property = [&](const OrderedJson& object) {
      return constraints_of(object["properties"].value(name.get<std::string>(), OrderedJson(true)));
    };
    if (name.is_string() && are_disjoint(property(first), property(second))) return true;
  }
  return false;
}

Bounds bounds_of(const OrderedJson& constraints) {
  constexpr double kFar = std::numeric_limits<double>::infinity();
  Bounds bounds{constraints.value("minimum", -kFar), constraints.value("maximum", kFar)};
  if (constraints.contains("exclusiveMinimum")) {
    const double above = std::nextafter(constraints["exclusiveMinimum"].get<double>(), kFar);
    bounds.least = std::max(bounds.least, above);
  }
  if (constraints.contains("exclusiveMaximum")) {
    const double below = std::nextafter(constraints["exclusiveMaximum"].get<double>(), -kFar);
    bounds.most = std::min(bounds.most, below);
  }
  return bounds;
}

int32_t count_of(const OrderedJson& constraints, const char* keyword, int32_t fallback) {
  const double count = constraints.value(keyword, static_cast<double>(fallback));
  if (count < 0 || count != std::trunc(count))
    fail("{}: expected a whole number of 0 or more, found {}", keyword, count);
  return static_cast<int32_t>(std::min<double>(count, kUnbounded));
}

}  // namespace bitlens::grammar
