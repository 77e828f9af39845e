#pragma once

#include "grammar/json_rules.h"

namespace bitlens::grammar {

/// Turns a JSON Schema, and its parts, into rules for the values that satisfy it.
class SchemaCompiler {
 public:
  /// Both must outlive it.
  SchemaCompiler(const OrderedJson& root, const JsonRules& json)
      : root_(root), json_(json), rules_(json.rules) {}

  /// `schema` is the root or a part of it. Throws, naming it, for a faulty keyword.
  RuleId compile(const OrderedJson& schema);

  /// A schema's constraints, with those of its `$ref` and `allOf`.
  OrderedJson written_out(const OrderedJson& schema);

  /// Otherwise the rules so far take more than the schema does, and a value must be checked.
  bool is_exact() const { return is_exact_; }

 private:
  void charge(const OrderedJson& schema, size_t times = 1) const;
  RuleId compile_constraints(OrderedJson schema);
  RuleId reference(const std::string& target);
  RuleId branches(OrderedJson schema, const char* keyword);
  bool are_exclusive(const OrderedJson& branches);
  RuleId listed_values(const OrderedJson& schema);
  RuleId typed(const std::string& type, const OrderedJson& schema);
  RuleId scalar(const std::string& type, const OrderedJson& schema);
  RuleId array(const OrderedJson& schema);
  RuleId object(const OrderedJson& schema);
  RuleId undeclared_member(const OrderedJson& schema, const OrderedJson& declared);

  const OrderedJson& root_;
  const JsonRules& json_;
  Rules& rules_;
  std::map<std::string, RuleId> references_;
  std::map<std::string, RuleId> scalars_;  ///< By their constraints.
  int depth_ = 0;
  bool is_exact_ = true;
};

/// An object's declared properties, and those that it only requires.
OrderedJson properties_of(const OrderedJson& constraints);

bool is_required(const OrderedJson& constraints, const std::string& property);

}  // namespace bitlens::grammar
