#include "grammar/schema.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "grammar/keywords.h"
#include "grammar/string_pattern.h"

namespace bitlens::grammar {
namespace {

constexpr int kDeepestSchema = 128;
constexpr size_t kMostProperties = 4096;
constexpr size_t kMostReferences = 1000;
constexpr size_t kMostExclusiveBranches = 64;
constexpr int kBoundedDecimals = 9;

std::string decode_percents(std::string text) {
  for (size_t place = 0; place + 2 < text.size(); ++place) {
    uint8_t byte = 0;
    const char* digits = &text[place + 1];
    if (text[place] == '%' && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2)
      text.replace(place, 3, 1, static_cast<char>(byte));
  }
  return text;
}

class SchemaCompiler {
 public:
  SchemaCompiler(const OrderedJson& root, const JsonRules& json)
      : root_(root), json_(json), rules_(json.rules) {}

  RuleId compile(const OrderedJson& schema) {
    if (++depth_ > kDeepestSchema) fail("it is nested more than {} deep", kDeepestSchema);
    charge(schema);
    const RuleId rule = compile_constraints(constraints_of(schema));
    --depth_;
    return rule;
  }

 private:
  /// Schemas are copied as they are combined, so each use of one costs its size.
  void charge(const OrderedJson& schema, size_t times = 1) const {
    constexpr size_t kLeastCost = 256;
    rules_.spend(times * (kLeastCost + schema.dump().size()));
  }

  /// A schema's constraints, with those of any schema that it refers to.
  OrderedJson written_out(const OrderedJson& schema) const {
    OrderedJson own = constraints_of(schema);
    if (!own.contains("$ref")) return own;
    const OrderedJson target = resolve(own["$ref"]);
    own.erase("$ref");
    return combine(own, target);
  }

  RuleId compile_constraints(OrderedJson schema) {
    const auto take = [&](const char* keyword) {
      OrderedJson value = std::move(schema[keyword]);
      schema.erase(keyword);
      return value;
    };
    if (schema.contains("$ref")) {
      const auto target = take("$ref").get<std::string>();
      return schema.empty() ? reference(target) : compile(combine(schema, resolve(target)));
    }
    if (schema.contains("allOf")) {
      const OrderedJson parts = take("allOf");
      for (const OrderedJson& part : parts) {
        // A lone reference stays one, so that it may recurse.
        schema = combine(schema, parts.size() == 1 ? constraints_of(part) : written_out(part));
        charge(schema);
      }
      return compile(schema);
    }
    if (schema.contains("oneOf")) check_exclusive(schema["oneOf"]);
    for (const char* keyword : {"oneOf", "anyOf"}) {
      if (!schema.contains(keyword)) continue;
      std::vector<RuleId> branches;
      for (const OrderedJson& branch : take(keyword))
        branches.push_back(compile(combine(schema, constraints_of(branch))));
      return rules_.choice(branches);
    }

    std::vector<RuleId> forms;
    if (schema.contains("enum") || schema.contains("const")) {
      for (const OrderedJson& value : listed_values(schema))
        forms.push_back(rules_.text(value.dump()));
      return rules_.choice(forms);
    }
    for (const std::string& type : types_of(schema)) forms.push_back(typed(type, schema));
    return forms.empty() ? json_.any_value : rules_.choice(forms);
  }

  OrderedJson resolve(const std::string& target) const {
    constexpr size_t kLongestReference = 1024;
    if (target.size() > kLongestReference)
      fail("$ref: expected at most {} bytes", kLongestReference);
    const OrderedJson* found = nullptr;
    try {
      if (target.starts_with('#'))
        found = &root_.at(OrderedJson::json_pointer(decode_percents(target.substr(1))));
    } catch (const OrderedJson::exception&) {
      found = nullptr;
    }
    if (found == nullptr) fail("$ref: \"{}\" is not in the schema", target);
    return constraints_of(*found);
  }

  RuleId reference(const std::string& target) {
    if (const auto known = references_.find(target); known != references_.end())
      return known->second;
    if (references_.size() == kMostReferences) fail("it has over {} references", kMostReferences);
    const RuleId rule = references_[target] = rules_.declare();
    rules_.extend(rule, compile(resolve(target)));
    return rule;
  }

  /// A grammar can only offer branches; it cannot rule out a value that fits two.
  void check_exclusive(const OrderedJson& branches) const {
    if (branches.size() > kMostExclusiveBranches)
      fail("oneOf: expected at most {} branches; use anyOf", kMostExclusiveBranches);
    std::vector<OrderedJson> earlier;
    for (const OrderedJson& written : branches) {
      const OrderedJson branch = written_out(written);
      charge(branch, branches.size());
      for (const OrderedJson& other : earlier) {
        if (!are_disjoint(branch, other))
          fail("\"oneOf\" cannot be enforced where a value may fit two branches; use anyOf");
      }
      earlier.push_back(branch);
    }
  }

  RuleId typed(const std::string& type, const OrderedJson& schema) {
    if (type == "object") return object(schema);
    if (type == "array") return array(schema);
    if (type == "string") return string(schema);
    if (type == "boolean") return json_.boolean;
    if (type == "null") return rules_.text("null");
    if (type != "integer" && type != "number") fail("unknown type \"{}\"", type);
    const Bounds bounds = bounds_of(schema);
    if (std::isinf(bounds.least) && std::isinf(bounds.most))
      return type == "integer" ? json_.integer : json_.number;
    return numbers_within(bounds, type == "integer" ? 0 : kBoundedDecimals, rules_);
  }

  RuleId string(const OrderedJson& schema) {
    const bool has_length = schema.contains("minLength") || schema.contains("maxLength");
    if (schema.count("pattern") + schema.count("format") + (has_length ? 1 : 0) > 1)
      fail("only one of pattern, format and a length can be enforced on a string");
    if (schema.contains("pattern"))
      return json_.quoted(compile_pattern(schema["pattern"].get<std::string>(), json_));
    if (schema.contains("format"))
      return json_.quoted(compile_format(schema["format"].get<std::string>(), json_));
    return json_.quoted(rules_.repeat(json_.character, count_of(schema, "minLength", 0),
                                      count_of(schema, "maxLength", kUnbounded)));
  }

  RuleId array(const OrderedJson& schema) {
    const int32_t least = count_of(schema, "minItems", 0);
    const int32_t most = count_of(schema, "maxItems", kUnbounded);
    const RuleId item = compile(schema.value("items", OrderedJson(true)));
    const OrderedJson prefix = schema.value("prefixItems", OrderedJson::array());
    const auto listed = static_cast<int32_t>(std::min<size_t>(prefix.size(), most));
    if (listed == 0 || least > most) return json_.in_brackets(json_.list(item, least, most));

    RuleId rest = rules_.repeat(rules_.sequence({json_.comma, item}), std::max(least - listed, 0),
                                most == kUnbounded ? most : most - listed);
    for (int32_t index = listed - 1; index >= 0; --index) {
      rest = rules_.sequence({compile(prefix[index]), rest});
      if (index > 0) rest = rules_.sequence({json_.comma, rest});
      if (index >= least) rest = rules_.optional(rest);
    }
    return json_.in_brackets(rest);
  }

  RuleId object(const OrderedJson& schema) {
    OrderedJson properties = schema.value("properties", OrderedJson::object());
    const OrderedJson others = schema.value("additionalProperties", OrderedJson(true));
    std::set<std::string> required;
    for (const OrderedJson& name : schema.value("required", OrderedJson::array())) {
      if (!name.is_string()) fail("required: expected a name, found {}", name.type_name());
      required.insert(name.get<std::string>());
      if (required.size() > kMostProperties)
        fail("it requires over {} properties", kMostProperties);
      properties.emplace(name.get<std::string>(), OrderedJson(others));
    }
    if (properties.empty()) {
      const RuleId member = json_.member(json_.string, compile(others));
      return json_.in_braces(json_.list(member, 0, kUnbounded));
    }

    // The members from one on: when none came before, and when one did, so that commas lead.
    RuleId opening = rules_.text("");
    RuleId following = opening;
    for (auto property = properties.rbegin(); property != properties.rend(); ++property) {
      const RuleId value = with_context(property.key(), [&] { return compile(property.value()); });
      const RuleId key = rules_.text(OrderedJson(property.key()).dump());
      const RuleId first = rules_.sequence({json_.member(key, value), following});
      const RuleId later = rules_.sequence({json_.comma, first});
      const bool is_required = required.contains(property.key());
      opening = is_required ? first : rules_.choice({first, opening});
      following = is_required ? later : rules_.choice({later, following});
    }
    return json_.in_braces(opening);
  }

  const OrderedJson& root_;
  const JsonRules& json_;
  Rules& rules_;
  std::map<std::string, RuleId> references_;
  int depth_ = 0;
};

}  // namespace

RuleId compile_schema(const OrderedJson& schema, const JsonRules& json) {
  return SchemaCompiler(schema, json).compile(schema);
}

}  // namespace bitlens::grammar
