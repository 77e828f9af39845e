#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "grammar/regular/characters.h"
#include "grammar/rules.h"

namespace bitlens::grammar {

/// A deterministic automaton over characters, which starts in its first state.
struct Dfa {
  static constexpr size_t kMostStates = 3000;

  struct State {
    bool accepts = false;
    std::map<int32_t, Characters> moves;  ///< By the state that they lead to.
  };

  /// Of the texts in which each of the regular expressions matches. Nothing if that would take too
  /// many states or too much work.
  static std::optional<Dfa> of_patterns(std::span<const std::string> patterns, Rules& budget);

  /// Adds its texts to a grammar, in which `spell` gives the rule for one of some characters.
  RuleId add_to(Rules& rules, const std::function<RuleId(const Characters&)>& spell) const;

  std::vector<State> states;
  bool is_exact = true;  ///< Otherwise it accepts more than it should.
};

}  // namespace bitlens::grammar
