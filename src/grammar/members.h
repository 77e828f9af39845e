#pragma once

#include "grammar/rules.h"

namespace bitlens::grammar {

/// How the members of an object, or the arguments of a call, follow one another. What stands
/// before one may depend on a `state`, which is 0 at first.
struct MemberSpelling {
  struct Step {
    RuleId rule;
    int next_state;
  };

  std::function<std::vector<Step>(size_t member, int state)> member;
  std::function<RuleId(int state)> end;
};

enum class Presence : uint8_t { required, optional, repeated };

/// The required members in their order, with the others anywhere among them. With very many
/// optional ones, those keep their order too.
RuleId list_members(std::span<const Presence> members, const MemberSpelling& spelling,
                    Rules& rules);

}  // namespace bitlens::grammar
