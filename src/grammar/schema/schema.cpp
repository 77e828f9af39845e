#include "grammar/schema/schema.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "grammar/members.h"
#include "grammar/regular/number_range.h"
#include "grammar/regular/regex.h"
#include "grammar/schema/keywords.h"
#include "grammar/schema/strings.h"
#include "grammar/schema/validator.h"

namespace bitlens::grammar {
namespace {

constexpr int kDeepestSchema = 128;
constexpr size_t kMostProperties = 4096;
constexpr size_t kMostReferences = 1000;

OrderedJson take_keyword(OrderedJson& schema, const char* keyword) {
  OrderedJson value = std::move(schema[keyword]);
  schema.erase(keyword);
  return value;
}

bool has_any(const OrderedJson& schema, std::initializer_list<const char*> keywords) {
  return std::ranges::any_of(keywords, [&](const char* name) { return schema.contains(name); });
}

}  // namespace

OrderedJson properties_of(const OrderedJson& constraints) {
  OrderedJson properties = constraints.value("properties", OrderedJson::object());
  const OrderedJson required = constraints.value("required", OrderedJson::array());
  if (required.size() > kMostProperties) fail("it requires over {} properties", kMostProperties);
  const OrderedJson others = constraints.contains("patternProperties")
                                 ? OrderedJson(true)
                                 : constraints.value("additionalProperties", OrderedJson(true));
  for (const OrderedJson& name : required)
    properties.emplace(name.get<std::string>(), OrderedJson(others));
  return properties;
}

bool is_required(const OrderedJson& constraints, const std::string& property) {
  if (!constraints.contains("required")) return false;
  const OrderedJson& names = constraints["required"];
  return std::any_of(names.begin(), names.end(), [&](const OrderedJson& name) {
    return name.get_ref<const std::string&>() == property;
  });
}

RuleId SchemaCompiler::compile(const OrderedJson& schema) {
  if (++depth_ > kDeepestSchema) fail("it is nested more than {} deep", kDeepestSchema);
  charge(schema);
  const RuleId rule = compile_constraints(constraints_of(schema));
  --depth_;
  return rule;
}

/// Schemas are copied as they are combined, so each use of one costs its size.
void SchemaCompiler::charge(const OrderedJson& schema, size_t times) const {
  constexpr size_t kLeastCost = 256;
  rules_.spend(times * (kLeastCost + schema.dump().size()));
}

OrderedJson SchemaCompiler::written_out(const OrderedJson& schema) {
  if (++depth_ > kDeepestSchema) fail("it refers to itself with no object or array between");
  OrderedJson whole = constraints_of(schema);
  OrderedJson parts = whole.contains("allOf") ? take_keyword(whole, "allOf") : OrderedJson();
  if (whole.contains("$ref"))
    parts.push_back(resolve_reference(root_, take_keyword(whole, "$ref")));
  for (const OrderedJson& part : parts) {
    charge(part);
    whole = combine(whole, written_out(part));
    charge(whole, 1 + whole.value("properties", OrderedJson()).size() / 64);
  }
  --depth_;
  return whole;
}

RuleId SchemaCompiler::compile_constraints(OrderedJson schema) {
  // A lone reference stays one, so that it may recurse.
  if (schema.size() == 1 && schema.contains("$ref")) return reference(schema["$ref"]);
  if (schema.size() == 1 && schema.value("allOf", OrderedJson()).size() == 1)
    return compile(schema["allOf"][0]);
  schema = written_out(schema);
  if (needs_check(schema)) is_exact_ = false;
  for (const char* keyword : {"oneOf", "anyOf"}) {
    if (schema.contains(keyword)) return branches(std::move(schema), keyword);
  }
  if (schema.contains("enum")) return listed_values(schema);
  std::vector<RuleId> forms;
  for (const std::string& type : types_of(schema)) forms.push_back(typed(type, schema));
  return forms.empty() ? json_.any_value : rules_.choice(forms);
}

RuleId SchemaCompiler::reference(const std::string& target) {
  if (const auto known = references_.find(target); known != references_.end()) return known->second;
  if (references_.size() == kMostReferences) fail("it has over {} references", kMostReferences);
  const RuleId rule = references_[target] = rules_.declare();
  rules_.extend(rule, compile(resolve_reference(root_, target)));
  return rule;
}

RuleId SchemaCompiler::branches(OrderedJson schema, const char* keyword) {
  const OrderedJson listed = take_keyword(schema, keyword);
  // A grammar can only offer branches; it cannot rule out a value that fits two.
  if (std::string_view(keyword) == "oneOf" && !are_exclusive(listed)) is_exact_ = false;
  std::vector<RuleId> forms;
  for (const OrderedJson& branch : listed)
    forms.push_back(compile(combine(schema, constraints_of(branch))));
  return rules_.choice(forms);
}

bool SchemaCompiler::are_exclusive(const OrderedJson& branches) {
  constexpr size_t kMostCompared = 64;
  if (branches.size() > kMostCompared) return false;
  std::vector<OrderedJson> earlier;
  for (const OrderedJson& written : branches) {
    const OrderedJson branch = written_out(written);
    charge(branch, branches.size());
    const auto is_apart = [&](const OrderedJson& other) { return are_disjoint(branch, other); };
    if (!std::ranges::all_of(earlier, is_apart)) return false;
    earlier.push_back(branch);
  }
  return true;
}

RuleId SchemaCompiler::listed_values(const OrderedJson& schema) {
  OrderedJson others = schema;
  std::vector<RuleId> forms;
  for (const OrderedJson& value : take_keyword(others, "enum")) {
    if (others.size() > 1 || !others.contains("type")) charge(others, others.size());
    if (!find_violation(value, others, root_)) forms.push_back(json_.literal(value));
  }
  return rules_.choice(forms);
}

RuleId SchemaCompiler::typed(const std::string& type, const OrderedJson& schema) {
  if (type == "object") return object(schema);
  if (type == "array") return array(schema);
  if (type == "boolean") return json_.boolean;
  if (type == "null") return json_.null;
  if (type != "string" && type != "integer" && type != "number") fail("unknown type \"{}\"", type);
  const std::string key = type + schema.dump();
  if (!scalars_.contains(key)) scalars_[key] = scalar(type, schema);
  return scalars_[key];
}

RuleId SchemaCompiler::scalar(const std::string& type, const OrderedJson& schema) {
  if (type == "string") {
    const bool is_free = !has_any(schema, {"minLength", "maxLength", "pattern", "format"});
    return is_free ? json_.string : json_.quoted(compile_string(schema, json_, is_exact_));
  }
  if (!has_any(schema,
               {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}))
    return type == "integer" ? json_.integer : json_.number;
  const Dfa numerals = numerals_within(schema, type == "integer", rules_);
  if (!numerals.is_exact) is_exact_ = false;
  return numerals.add_to(rules_, [&](const Characters& set) {
    ByteSet bytes;
    for (const auto& [first, last] : set.ranges()) bytes |= bytes_between(first, last);
    return rules_.byte(bytes);
  });
}

RuleId SchemaCompiler::array(const OrderedJson& schema) {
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

/// A member whose name is none of those `declared`.
RuleId SchemaCompiler::undeclared_member(const OrderedJson& schema, const OrderedJson& declared) {
  const auto member = [&](OrderedJson name, const OrderedJson& value) {
    if (schema.contains("propertyNames")) name["allOf"].push_back(schema["propertyNames"]);
    for (const auto& entry : declared.items())
      name["pattern"].push_back(fmt::format("^(?!{}$)", escape_regex(entry.key())));
    const bool is_any = name.empty();
    if (!is_any && !json_.notation.quotes_keys) is_exact_ = false;
    name["type"] = "string";
    return json_.member(is_any || !json_.notation.quotes_keys ? json_.any_key : compile(name),
                        compile(value));
  };
  const OrderedJson patterns = schema.value("patternProperties", OrderedJson::object());
  std::vector<RuleId> forms;
  for (const auto& [pattern, value] : patterns.items())
    forms.push_back(member({{"pattern", OrderedJson::array({pattern})}}, value));
  // Where the schema is silent, what it describes is all that is wanted.
  const OrderedJson others =
      schema.value("additionalProperties", OrderedJson(declared.empty() && patterns.empty()));
  if (others != false) forms.push_back(member(OrderedJson::object(), others));
  return rules_.choice(forms);
}

RuleId SchemaCompiler::object(const OrderedJson& schema) {
  const OrderedJson properties = properties_of(schema);
  const RuleId undeclared = undeclared_member(schema, properties);
  if (properties.empty()) {
    const int32_t least = count_of(schema, "minProperties", 0);
    if (least > 1) is_exact_ = false;  // A name may come twice.
    return json_.in_braces(
        json_.list(undeclared, least, count_of(schema, "maxProperties", kUnbounded)));
  }
  if (has_any(schema, {"minProperties", "maxProperties", "propertyNames"})) is_exact_ = false;

  std::vector<RuleId> members;
  std::vector<Presence> presences;
  for (const auto& property : properties.items()) {
    const RuleId value = with_context(property.key(), [&] { return compile(property.value()); });
    members.push_back(json_.member(json_.key(property.key()), value));
    presences.push_back(is_required(schema, property.key()) ? Presence::required
                                                            : Presence::optional);
  }
  if (!rules_[undeclared].parts.empty()) {
    members.push_back(undeclared);
    presences.push_back(Presence::repeated);
  }
  // The state is whether a member came before, and so a comma.
  const auto spell = [&](size_t index, int has_begun) {
    const RuleId rule =
        has_begun != 0 ? rules_.sequence({json_.comma, members[index]}) : members[index];
    return std::vector<MemberSpelling::Step>{{rule, 1}};
  };
  return json_.in_braces(
      list_members(presences, {spell, [&](int /*has_begun*/) { return rules_.text(""); }}, rules_));
}

}  // namespace bitlens::grammar
