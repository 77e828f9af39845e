#pragma once

#include "grammar/rules.h"

namespace bitlens::grammar {

/// The parts of JSON's own syntax, added to a grammar once. Runs of spaces and digits are bounded,
/// so that a model cannot get stuck in one.
struct JsonRules {
  explicit JsonRules(Rules& grammar);

  RuleId after_space(RuleId part) const { return rules.sequence({space, part}); }
  RuleId quoted(RuleId characters) const;

  /// `key`: `value`
  RuleId member(RuleId key, RuleId value) const;

  /// `least` to `most` items, with commas between.
  RuleId list(RuleId item, int32_t least, int32_t most) const;

  RuleId in_braces(RuleId members) const;
  RuleId in_brackets(RuleId items) const;

  Rules& rules;
  RuleId space;
  RuleId comma;
  RuleId wide_character;  ///< Any beyond ASCII, in UTF-8.
  RuleId character;       ///< One character of a string, plain or escaped.
  RuleId string;
  RuleId integer;
  RuleId number;
  RuleId boolean;
  RuleId any_value;
  RuleId any_object;
};

}  // namespace bitlens::grammar
