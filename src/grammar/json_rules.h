#pragma once

#include "base/text/json.h"
#include "grammar/regular/characters.h"
#include "grammar/rules.h"

namespace bitlens::grammar {

/// How values are spelled: as in JSON, or with these differences.
struct Notation {
  std::string quote = "\"";
  bool has_escapes = true;
  std::vector<std::string> not_in_strings;  ///< What would end a string that has no escapes.
  bool quotes_keys = true;
  bool takes_python = false;  ///< True, False, None and single quotes are allowed too.
};

/// The parts of JSON's own syntax, added to a grammar once. Runs of spaces and digits are bounded,
/// so that a model cannot get stuck in one.
class JsonRules {
 public:
  explicit JsonRules(Rules& grammar, Notation spelling = {});

  RuleId after_space(RuleId part) const { return rules.sequence({space, part}); }
  RuleId quoted(RuleId characters) const;

  /// One of `characters` in a string, plain or escaped.
  RuleId character(const Characters& characters) const;

  /// Just this value, or this key.
  RuleId literal(const OrderedJson& value) const;
  RuleId key(const std::string& name) const;

  /// `name`: `value`
  RuleId member(RuleId name, RuleId value) const;

  /// `least` to `most` items, with commas between.
  RuleId list(RuleId item, int32_t least, int32_t most) const;

  RuleId in_braces(RuleId members) const;
  RuleId in_brackets(RuleId items) const;

  Rules& rules;
  const Notation notation;
  RuleId space;
  RuleId comma;
  RuleId string;
  RuleId any_key;
  RuleId integer;
  RuleId number;
  RuleId boolean;
  RuleId null;
  RuleId any_value;
  RuleId any_object;

 private:
  RuleId word(std::string_view in_json, std::string_view in_python) const;
  RuleId spell(const std::string& text) const;

  mutable std::map<Characters, RuleId> characters_;
};

}  // namespace bitlens::grammar
