#include "bitlens/grammar.h"

#include "base/text/json_field.h"
#include "grammar/automaton.h"
#include "grammar/schema.h"

namespace bitlens {

Grammar::Grammar(std::shared_ptr<const grammar::Rules> rules) : rules_(std::move(rules)) {}

Grammar Grammar::from_json_schema(std::string_view schema) {
  grammar::Rules rules;
  const grammar::JsonRules json(rules);
  const grammar::RuleId value =
      grammar::compile_schema(OrderedJsonField::parse(schema).json(), json);
  return std::move(rules).finish(json.after_space(value));
}

bool Grammar::matches(std::string_view text) const {
  grammar::Automaton automaton(rules_);
  automaton.advance(text);
  return automaton.is_whole();
}

}  // namespace bitlens
