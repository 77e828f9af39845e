#pragma once

#include <map>

#include "grammar/schema/schema.h"
#include "reply/expectation.h"
#include "reply/syntax.h"

namespace bitlens::reply {

using grammar::RuleId;

/// Adds a syntax's markers, and its calls of some tools, to a grammar.
class CallRules {
 public:
  CallRules(const ReplySyntax& syntax, const Expectation& expectation, grammar::Rules& rules);

  /// The markers that a grammar offers between two places.
  std::vector<const Marker*> markers(Place from, Place to) const;

  RuleId spell(const Marker& marker, std::string_view name = "", std::optional<RuleId> key = {});

  /// One or more calls, from the marker that leaves this place to the end of the reply.
  RuleId calls_from(Place place);

  const grammar::JsonRules& json() const { return json_; }

  /// The whitespace that may stand before a marker.
  RuleId gap() const { return gap_; }

 private:
  /// An argument: its key, and its spellings as a string and as any other value.
  struct Argument {
    RuleId key;
    RuleId string;
    RuleId value;
  };

  RuleId spell_pieces(const Marker& marker, size_t first, size_t end, std::string_view name,
                      std::optional<RuleId> key);
  RuleId after_name(const Tool& tool);
  RuleId json_arguments(const OrderedJson& schema);
  RuleId tagged_arguments(const OrderedJson& schema);
  RuleId after_arguments(Place place);
  RuleId argument_after(const Marker& marker, const Argument& argument);

  const ReplySyntax& syntax_;
  const Expectation& expectation_;
  grammar::Rules& rules_;
  grammar::JsonRules json_;
  grammar::JsonRules values_;
  grammar::JsonRules strings_;
  RuleId gap_;
  std::vector<RuleId> after_names_;  ///< By tool.
  std::map<Place, RuleId> endings_;
};

}  // namespace bitlens::reply
