#include "grammar/regular/dfa.h"

#include "grammar/regular/regex.h"

namespace bitlens::grammar {
namespace {

/// Each state is a derivative of `whole`.
void explore(Term whole, Terms& terms, Dfa& dfa) {
  const std::vector<Characters> alphabet = terms.alphabet();
  std::vector<Term> derivatives = {whole};
  std::map<Term, int32_t> numbers;  // The first state is left out, as only there `^` matches.
  for (size_t index = 0; index < derivatives.size(); ++index) {
    if (index == Dfa::kMostStates) throw TooIntricate();
    Dfa::State state{terms.may_end(derivatives[index], index == 0)};
    for (const Characters& letter : alphabet) {
      const Term next = terms.derive(derivatives[index], letter.ranges()[0].first, index == 0);
      if (next == Terms::kNothing) continue;
      const auto [number, is_new] = numbers.try_emplace(next, derivatives.size());
      if (is_new) derivatives.push_back(next);
      Characters& move = state.moves[number->second];
      move = move | letter;
    }
    dfa.states.push_back(std::move(state));
  }
}

}  // namespace

std::optional<Dfa> Dfa::of_patterns(std::span<const std::string> patterns, Rules& budget) {
  Terms terms;
  std::optional<Dfa> dfa = Dfa();
  try {
    std::vector<Term> parts;
    for (const std::string& pattern : patterns)
      parts.push_back(parse_regex(pattern, terms, budget, dfa->is_exact));
    explore(terms.both(parts), terms, *dfa);
  } catch (const TooIntricate&) {
    dfa.reset();
  }
  budget.spend(2 * terms.work());
  return dfa;
}

RuleId Dfa::add_to(Rules& rules, const std::function<RuleId(const Characters&)>& spell) const {
  std::vector<RuleId> rests(states.size());
  for (RuleId& rest : rests) rest = rules.declare();
  for (size_t index = 0; index < states.size(); ++index) {
    if (states[index].accepts) rules.extend(rests[index], rules.text(""));
    for (const auto& [next, characters] : states[index].moves)
      rules.extend(rests[index], rules.sequence({spell(characters), rests[next]}));
  }
  return rests[0];
}

}  // namespace bitlens::grammar
