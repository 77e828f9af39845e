#include "bitlens/grammar.h"

#include "base/text/json_field.h"
#include "grammar/automaton.h"
#include "grammar/schema/schema.h"
#include "grammar/schema/validator.h"

namespace bitlens {

Grammar::Grammar(std::shared_ptr<const grammar::Rules> rules) : rules_(std::move(rules)) {}

Grammar Grammar::from_json_schema(std::string_view schema) {
  const OrderedJsonField root = OrderedJsonField::parse(schema);
  grammar::Rules rules;
  const grammar::JsonRules json(rules);
  grammar::SchemaCompiler compiler(root.json(), json);
  const grammar::RuleId value = compiler.compile(root.json());
  if (!compiler.is_exact())
    rules.check = [root](std::string_view text) {
      grammar::check_against_schema(text, root.json());
    };
  return std::move(rules).finish(json.after_space(value));
}

bool Grammar::matches(std::string_view text) const {
  grammar::Automaton automaton(rules_);
  automaton.advance(text);
  try {
    if (automaton.is_whole() && rules_->check) rules_->check(text);
  } catch (const InvalidReply&) {
    return false;
  }
  return automaton.is_whole();
}

}  // namespace bitlens
