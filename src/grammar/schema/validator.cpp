#include "grammar/schema/validator.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text/utf8.h"
#include "bitlens/grammar.h"
#include "grammar/regular/formats.h"
#include "grammar/schema/keywords.h"
#include "tokenizer/stages/pattern.h"

namespace bitlens::grammar {
namespace {

/// The sign of `left - right`, exactly even for integers that no double holds.
int order_of(const OrderedJson& left, const OrderedJson& right) {
  const auto rough_left = left.get<double>();
  const auto rough_right = right.get<double>();
  if (rough_left != rough_right) return rough_left < rough_right ? -1 : 1;
  return left < right ? -1 : right < left ? 1 : 0;
}

/// Each function says whether a value is valid, and if not leaves the reason in `violation`.
class Validator {
 public:
  explicit Validator(const OrderedJson& root) : root_(root) {}

  bool allows(const OrderedJson& value, const OrderedJson& schema) {
    constexpr int kDeepestCheck = 400;
    if (++depth_ > kDeepestCheck) fail("the schema is nested too deep to check");
    spend(1);
    const OrderedJson& rules = constraints(schema);
    const bool is_valid = allows_any(value, rules) && allows_branches(value, rules, schema) &&
                          (!value.is_number() || allows_number(value, rules)) &&
                          (!value.is_string() || allows_string(value.get<std::string>(), rules)) &&
                          (!value.is_array() || allows_array(value, rules, schema)) &&
                          (!value.is_object() || allows_object(value, rules));
    --depth_;
    return is_valid;
  }

  std::string violation;

 private:
  void spend(size_t work) {
    constexpr size_t kMostChecks = 4'000'000;
    if ((work_ += work) > kMostChecks) fail("the schema takes too long to check");
  }

  /// Schemas stay where they are, so each is read once.
  const OrderedJson& constraints(const OrderedJson& schema) {
    const auto [known, is_new] = constraints_.try_emplace(&schema);
    if (is_new) {
      known->second = constraints_of(schema);
      spend(schema.dump().size() / 16);
    }
    return known->second;
  }

  bool holds(bool condition, std::string_view keyword) {
    if (!condition) violation = fmt::format("a value breaks \"{}\"", keyword);
    return condition;
  }

  bool matches(const std::string& text, const std::string& pattern) {
    spend(100 + text.size());
    auto known = patterns_.find(pattern);
    if (known == patterns_.end())
      known = patterns_.emplace(pattern, Pattern::ecmascript(pattern)).first;
    return known->second.occurs_in(text);
  }

  static const OrderedJson& items_at(const OrderedJson& rules, const char* keyword) {
    static const OrderedJson kNone;
    return rules.contains(keyword) ? rules[keyword] : kNone;
  }

  bool allows_under(const OrderedJson& value, const OrderedJson& rules, const char* keyword) {
    return !rules.contains(keyword) || allows(value, rules[keyword]);
  }

  bool has_size(int64_t size, const OrderedJson& rules, const char* least, const char* most) {
    return holds(size >= count_of(rules, least, 0), least) &&
           holds(size <= count_of(rules, most, INT32_MAX), most);
  }

  bool allows_any(const OrderedJson& value, const OrderedJson& rules) {
    const auto is_its_type = [&](const std::string& type) { return has_type(value, type); };
    if (rules.contains("type") && !holds(std::ranges::any_of(types_of(rules), is_its_type), "type"))
      return false;
    if (!rules.contains("enum")) return true;
    spend(rules["enum"].size() / 16);
    const auto is_equal = [&, unordered = Json(value)](const OrderedJson& listed) {
      return listed.is_structured() ? Json(listed) == unordered : listed == value;
    };
    return holds(std::any_of(rules["enum"].begin(), rules["enum"].end(), is_equal), "enum");
  }

  bool allows_branches(const OrderedJson& value, const OrderedJson& rules,
                       const OrderedJson& schema) {
    const auto fitting = [&](const char* keyword) {
      return std::count_if(rules[keyword].begin(), rules[keyword].end(),
                           [&](const OrderedJson& branch) { return allows(value, branch); });
    };
    if (rules.contains("$ref") && !allows(value, resolve_reference(root_, rules["$ref"])))
      return false;
    if (rules.contains("if") &&
        !allows_under(value, schema, allows(value, rules["if"]) ? "then" : "else"))
      return false;
    return (!rules.contains("allOf") || fitting("allOf") == std::ssize(rules["allOf"])) &&
           (!rules.contains("anyOf") || holds(fitting("anyOf") > 0, "anyOf")) &&
           (!rules.contains("oneOf") || holds(fitting("oneOf") == 1, "oneOf")) &&
           (!rules.contains("not") || holds(!allows(value, rules["not"]), "not"));
  }

  bool allows_number(const OrderedJson& value, const OrderedJson& rules) {
    const auto is_within = [&](const char* keyword, const auto& compare) {
      return !rules.contains(keyword) ||
             holds(compare(order_of(value, rules[keyword]), 0), keyword);
    };
    const auto divides = [](const OrderedJson& number, const OrderedJson& step) {
      if (number.is_number_unsigned() && step.is_number_unsigned())
        return number.get<uint64_t>() % step.get<uint64_t>() == 0;
      // Neither 0.07 nor 0.01 is a double, so their quotient is off in its last bits.
      const double quotient = number.get<double>() / step.get<double>();
      return std::abs(quotient - std::round(quotient)) <= 1e-15 * std::abs(quotient);
    };
    return is_within("minimum", std::greater_equal()) && is_within("maximum", std::less_equal()) &&
           is_within("exclusiveMinimum", std::greater()) &&
           is_within("exclusiveMaximum", std::less()) &&
           (!rules.contains("multipleOf") ||
            holds(divides(value, rules["multipleOf"]), "multipleOf"));
  }

  bool allows_string(const std::string& text, const OrderedJson& rules) {
    const int64_t length = count_character_starts(text);
    for (const OrderedJson& pattern : items_at(rules, "pattern")) {
      if (!holds(matches(text, pattern), "pattern")) return false;
    }
    for (const OrderedJson& name : items_at(rules, "format")) {
      const std::string* format = find_format(name.get<std::string>());
      if (format == nullptr || is_defined_by_pattern(name.get<std::string>(), rules)) continue;
      if (!holds(matches(text, *format), "format")) return false;
    }
    return has_size(length, rules, "minLength", "maxLength");
  }

  bool allows_array(const OrderedJson& array, const OrderedJson& rules, const OrderedJson& schema) {
    const OrderedJson& prefix = items_at(rules, "prefixItems");
    int64_t contained = 0;
    for (size_t index = 0; index < array.size(); ++index) {
      if (rules.contains("contains") && allows(array[index], rules["contains"])) ++contained;
      if (index < prefix.size() ? !allows(array[index], prefix[index])
                                : !allows_under(array[index], rules, "items"))
        return false;
    }
    const auto limit = [&](const char* keyword, int fallback) {
      return schema.contains(keyword) && schema[keyword].is_number() ? schema[keyword]
                                                                     : OrderedJson(fallback);
    };
    const auto is_unique = [&] {
      return std::set<Json>(array.begin(), array.end()).size() == array.size();
    };
    return has_size(std::ssize(array), rules, "minItems", "maxItems") &&
           (!rules.contains("uniqueItems") || holds(is_unique(), "uniqueItems")) &&
           (!rules.contains("contains") || holds(limit("minContains", 1) <= contained &&
                                                     limit("maxContains", INT32_MAX) >= contained,
                                                 "contains"));
  }

  bool allows_member(const std::string& name, const OrderedJson& value, const OrderedJson& rules) {
    bool is_declared = items_at(rules, "properties").contains(name);
    if (is_declared && !allows(value, rules["properties"][name])) return false;
    for (const auto& [pattern, schema] : items_at(rules, "patternProperties").items()) {
      if (!matches(name, pattern)) continue;
      is_declared = true;
      if (!allows(value, schema)) return false;
    }
    return (is_declared || allows_under(value, rules, "additionalProperties")) &&
           allows_under(name, rules, "propertyNames");
  }

  bool allows_object(const OrderedJson& object, const OrderedJson& rules) {
    for (const auto& [name, value] : object.items()) {
      if (allows_member(name, value, rules)) continue;
      violation = fmt::format("{}: {}", name, violation);
      return false;
    }
    const auto has_all = [&](const OrderedJson& names) {
      spend(names.size());
      return std::all_of(names.begin(), names.end(), [&](const OrderedJson& name) {
        return name.is_string() && object.contains(name.get<std::string>());
      });
    };
    for (const char* keyword : {"dependencies", "dependentRequired", "dependentSchemas"}) {
      for (const auto& [name, needed] : items_at(rules, keyword).items()) {
        if (object.contains(name) &&
            !holds(needed.is_array() ? has_all(needed) : allows(object, needed), keyword))
          return false;
      }
    }
    return holds(has_all(items_at(rules, "required")), "required") &&
           has_size(std::ssize(object), rules, "minProperties", "maxProperties");
  }

  const OrderedJson& root_;
  std::map<const OrderedJson*, OrderedJson> constraints_;
  std::map<std::string, Pattern> patterns_;
  size_t work_ = 0;
  int depth_ = 0;
};

}  // namespace

std::optional<std::string> find_violation(const OrderedJson& value, const OrderedJson& schema,
                                          const OrderedJson& root) {
  Validator validator(root);
  if (validator.allows(value, schema)) return std::nullopt;
  return validator.violation;
}

void check_against_schema(std::string_view text, const OrderedJson& schema) {
  std::optional<std::string> violation;
  try {
    violation = find_violation(parse_ordered_json(text), schema, schema);
  } catch (const Error& error) {
    violation = error.what();
  }
  if (violation) throw InvalidReply("the reply does not satisfy its schema: " + *violation);
}

}  // namespace bitlens::grammar
