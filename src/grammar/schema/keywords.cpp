#include "grammar/schema/keywords.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "grammar/rules.h"

namespace bitlens::grammar {
namespace {

/// How two values of one keyword become one.
enum class Merge : uint8_t {
  own_way,
  larger,
  smaller,
  append,
  defer,   ///< The second becomes a part of `allOf`.
  either,  ///< Either will do, as only the finished value is checked against the keyword.
};

struct Keyword {
  std::string_view name;
  Merge merge;
  std::string_view value_types;  ///< The types that the keyword's value may have. Empty: any.
  std::string_view about;        ///< The type that it constrains, if only one.
};

constexpr std::string_view kSchemaTypes = "object or boolean";

/// Any other is an annotation, as the specification has it.
constexpr Keyword kKeywords[] = {
    {"$ref", Merge::defer, "string"},
    {"allOf", Merge::append, "array"},
    {"anyOf", Merge::defer, "array"},
    {"oneOf", Merge::defer, "array"},
    {"not", Merge::either, kSchemaTypes},
    {"if", Merge::either, kSchemaTypes},
    {"enum", Merge::own_way, "array"},
    {"type", Merge::own_way, "string or array"},
    {"properties", Merge::own_way, "object", "object"},
    {"additionalProperties", Merge::own_way, kSchemaTypes, "object"},
    {"propertyNames", Merge::own_way, kSchemaTypes, "object"},
    {"patternProperties", Merge::either, "object", "object"},
    {"required", Merge::append, "array", "object"},
    {"minProperties", Merge::larger, "number", "object"},
    {"maxProperties", Merge::smaller, "number", "object"},
    {"dependencies", Merge::either, "object", "object"},
    {"dependentRequired", Merge::either, "object", "object"},
    {"dependentSchemas", Merge::either, "object", "object"},
    {"items", Merge::own_way, kSchemaTypes, "array"},
    {"prefixItems", Merge::own_way, "array", "array"},
    {"minItems", Merge::larger, "number", "array"},
    {"maxItems", Merge::smaller, "number", "array"},
    {"uniqueItems", Merge::either, "boolean", "array"},
    {"contains", Merge::either, kSchemaTypes, "array"},
    {"minLength", Merge::larger, "number", "string"},
    {"maxLength", Merge::smaller, "number", "string"},
    {"pattern", Merge::append, "string or array", "string"},
    {"format", Merge::append, "string or array", "string"},
    {"minimum", Merge::larger, "number", "number"},
    {"maximum", Merge::smaller, "number", "number"},
    {"exclusiveMinimum", Merge::larger, "number", "number"},
    {"exclusiveMaximum", Merge::smaller, "number", "number"},
    {"multipleOf", Merge::own_way, "number", "number"},
};

constexpr std::string_view kUnsupported[] = {"$dynamicRef", "$recursiveRef", "unevaluatedItems",
                                             "unevaluatedProperties"};

const Keyword* find_keyword(std::string_view name) {
  const Keyword* keyword = std::ranges::find(kKeywords, name, &Keyword::name);
  return keyword != std::end(kKeywords) ? keyword : nullptr;
}

std::string decode_percents(std::string text) {
  for (size_t place = 0; place + 2 < text.size(); ++place) {
    uint8_t byte = 0;
    const char* digits = &text[place + 1];
    if (text[place] == '%' && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2)
      text.replace(place, 3, 1, static_cast<char>(byte));
  }
  return text;
}

/// Rewrites what older drafts and OpenAPI spell otherwise.
OrderedJson in_current_draft(OrderedJson schema) {
  if (schema.contains("items") && schema["items"].is_array()) {
    const OrderedJson listed =
        std::exchange(schema["items"], schema.value("additionalItems", OrderedJson(true)));
    schema["prefixItems"] = listed;
  }
  for (const auto& [exclusive, bound] :
       {std::pair("exclusiveMinimum", "minimum"), std::pair("exclusiveMaximum", "maximum")}) {
    if (!schema.contains(exclusive) || !schema[exclusive].is_boolean()) continue;
    if (schema[exclusive] == true && schema.contains(bound)) {
      schema[exclusive] = schema[bound];
    } else {
      schema.erase(exclusive);
    }
  }
  if (schema.value("nullable", OrderedJson()) == true &&
      schema.value("type", OrderedJson()).is_string())
    schema["type"] = OrderedJson::array({schema["type"], "null"});
  if (schema.value("uniqueItems", OrderedJson()) == false) schema.erase("uniqueItems");
  return schema;
}

OrderedJson both_schemas(const OrderedJson& first, const OrderedJson& second) {
  if (first == true || second == false || first == second) return second;
  if (second == true || first == false) return first;
  return {{"allOf", OrderedJson::array({first, second})}};
}

OrderedJson common_types(const OrderedJson& first, const OrderedJson& second) {
  const std::set<std::string> others = types_of(second);
  OrderedJson common = OrderedJson::array();
  for (const std::string& type : types_of(first)) {
    if (others.contains(type) || (type == "integer" && others.contains("number"))) {
      common.push_back(type);
    } else if (type == "number" && others.contains("integer")) {
      common.push_back("integer");
    }
  }
  return common;
}

OrderedJson common_values(const OrderedJson& first, const OrderedJson& second) {
  const std::set<Json> others(second.begin(), second.end());
  OrderedJson common = OrderedJson::array();
  for (const OrderedJson& value : first) {
    if (others.contains(Json(value))) common.push_back(value);
  }
  return common;
}

/// What one schema lists is also subject to what the other says of "the rest".
void combine_listed(const OrderedJson& first, const OrderedJson& second, const char* listed,
                    const char* rest, OrderedJson& both) {
  const auto schema_at = [&](const OrderedJson& side, const auto& key) {
    const OrderedJson::json_pointer path = OrderedJson::json_pointer() / listed / key;
    if (side.contains(path)) return side.at(path);
    return side.contains("patternProperties") ? OrderedJson(true)
                                              : side.value(rest, OrderedJson(true));
  };
  for (const OrderedJson* side : {&first, &second}) {
    if (!side->contains(listed)) continue;
    for (const auto& item : side->at(listed).items()) {
      both[OrderedJson::json_pointer() / listed / item.key()] =
          both_schemas(schema_at(first, item.key()), schema_at(second, item.key()));
    }
  }
  if (first.contains(rest) && second.contains(rest))
    both[rest] = both_schemas(first[rest], second[rest]);
}

void combine_in_own_ways(const OrderedJson& first, const OrderedJson& second, OrderedJson& both) {
  const auto is_shared = [&](const char* name) {
    return first.contains(name) && second.contains(name);
  };
  combine_listed(first, second, "properties", "additionalProperties", both);
  combine_listed(first, second, "prefixItems", "items", both);
  if (is_shared("propertyNames"))
    both["propertyNames"] = both_schemas(first["propertyNames"], second["propertyNames"]);
  if (is_shared("enum")) both["enum"] = common_values(first["enum"], second["enum"]);
  if (is_shared("multipleOf") && first["multipleOf"] != second["multipleOf"])
    both["if"] = true;  // Only to have the finished value checked.
  if (!is_shared("type")) return;
  both["type"] = common_types(first, second);
  if (both["type"].empty()) both = constraints_of(false);
}

}  // namespace

const OrderedJson& resolve_reference(const OrderedJson& root, const std::string& target) {
  constexpr size_t kLongestReference = 1024;
  if (target.size() > kLongestReference) fail("$ref: expected at most {} bytes", kLongestReference);
  const OrderedJson* found = nullptr;
  try {
    if (target.starts_with('#'))
      found = &root.at(OrderedJson::json_pointer(decode_percents(target.substr(1))));
  } catch (const OrderedJson::exception&) {
    found = nullptr;
  }
  if (found == nullptr) fail("$ref: \"{}\" is not in the schema", target);
  return *found;
}

OrderedJson constraints_of(const OrderedJson& schema) {
  if (schema.is_boolean())
    return schema == true ? OrderedJson::object() : OrderedJson{{"enum", OrderedJson::array()}};
  if (!schema.is_object()) fail("expected a schema, found {}", schema.type_name());
  OrderedJson current = in_current_draft(schema);
  OrderedJson constraints = OrderedJson::object();
  for (const auto& [name, value] : current.items()) {
    if (std::ranges::count(kUnsupported, name) > 0 && value != true)
      fail("the keyword \"{}\" cannot be enforced", name);
    const Keyword* keyword = find_keyword(name);
    if (keyword == nullptr) continue;
    if (keyword->value_types.find(value.type_name()) == std::string_view::npos)
      fail("{}: expected {}, found {}", name, keyword->value_types, value.type_name());
    if (keyword->merge == Merge::append && value.is_string()) value = OrderedJson::array({value});
    const bool lists_names = name == "type" || (keyword->merge == Merge::append && name != "allOf");
    for (const OrderedJson& item : value) {  // A string is a list of itself.
      if (lists_names && !item.is_string())
        fail("{}: expected a string, found {}", name, item.type_name());
    }
    constraints[name] = std::move(value);
  }
  if (constraints.value("multipleOf", 1.0) <= 0) fail("multipleOf: expected a number above 0");
  if (constraints.value("type", OrderedJson("")).empty()) fail("type: expected a name, found none");
  if (const OrderedJson denied = constraints.value("not", OrderedJson());
      denied == true || denied == OrderedJson::object())
    return constraints_of(false);
  if (!schema.contains("const")) return constraints;
  const OrderedJson only = OrderedJson::array({schema["const"]});
  constraints["enum"] = common_values(only, constraints.value("enum", only));
  return constraints;
}

bool needs_check(const OrderedJson& constraints) {
  return std::ranges::any_of(kKeywords, [&](const Keyword& keyword) {
    return keyword.merge == Merge::either && constraints.contains(keyword.name);
  });
}

OrderedJson combine(const OrderedJson& first, const OrderedJson& second) {
  OrderedJson both = first;
  for (const auto& [name, value] : second.items()) {
    if (both.emplace(name, OrderedJson(value)).second || both[name] == value) continue;
    switch (find_keyword(name)->merge) {
      case Merge::larger: both[name] = std::max(both[name], value); break;
      case Merge::smaller: both[name] = std::min(both[name], value); break;
      case Merge::append: both[name].insert(both[name].end(), value.begin(), value.end()); break;
      case Merge::defer: both["allOf"].push_back({{name, value}}); break;
      case Merge::own_way:
      case Merge::either: break;
    }
  }
  combine_in_own_ways(first, second, both);
  return both;
}

std::set<std::string> types_of(const OrderedJson& constraints) {
  std::set<std::string> types;
  if (constraints.contains("type")) {
    for (const OrderedJson& type : constraints["type"]) types.insert(type.get<std::string>());
    return types;
  }
  for (const Keyword& keyword : kKeywords) {
    if (!keyword.about.empty() && constraints.contains(keyword.name)) types.emplace(keyword.about);
  }
  return types;
}

bool has_type(const OrderedJson& value, const std::string& type) {
  if (type != "integer") return type == value.type_name();
  return value.is_number() && std::trunc(value.get<double>()) == value.get<double>();
}

bool are_disjoint(const OrderedJson& first, const OrderedJson& second) {
  if (first.contains("type") && second.contains("type") && common_types(first, second).empty())
    return true;
  if (first.contains("enum") && second.contains("enum"))
    return common_values(first["enum"], second["enum"]).empty();
  if (!first.contains("properties") || !second.contains("properties") ||
      first.value("type", OrderedJson()) != "object")
    return false;
  for (const OrderedJson& name : first.value("required", OrderedJson::array())) {
    const auto property = [&](const OrderedJson& object) {
      return constraints_of(object["properties"].value(name.get<std::string>(), OrderedJson(true)));
    };
    if (are_disjoint(property(first), property(second))) return true;
  }
  return false;
}

bool is_defined_by_pattern(const std::string& format, const OrderedJson& constraints) {
  return format == "time" && constraints.contains("pattern");
}

int32_t count_of(const OrderedJson& constraints, const char* keyword, int32_t fallback) {
  const double count = constraints.value(keyword, static_cast<double>(fallback));
  if (count < 0 || count != std::trunc(count))
    fail("{}: expected a whole number of 0 or more, found {}", keyword, count);
  return static_cast<int32_t>(std::min<double>(count, kUnbounded));
}

}  // namespace bitlens::grammar
