#include "reply/call_rules.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "grammar/members.h"

namespace bitlens::reply {
namespace {

grammar::Notation notation_of_strings(const ReplySyntax& syntax) {
  grammar::Notation notation{.quote = "", .has_escapes = syntax.strings_have_escapes};
  for (const Marker& marker : syntax.markers) {
    const bool ends_string = marker.from == Place::string && !marker.is_variant;
    if (ends_string && !notation.has_escapes &&
        std::ranges::count(notation.not_in_strings, marker.trigger()) == 0)
      notation.not_in_strings.push_back(marker.trigger());
  }
  return notation;
}

RuleId any_word(grammar::Rules& rules) {
  constexpr int32_t kLongestWord = 64;
  const grammar::ByteSet letters = grammar::bytes_between('0', '9') |
                                   grammar::bytes_between('a', 'z') |
                                   grammar::bytes_between('A', 'Z') | grammar::bytes_in("_-");
  return rules.repeat(rules.byte(letters), 1, kLongestWord);
}

/// How many of a marker's pieces still name the argument before it.
size_t pieces_of_last_key(const Marker& marker) {
  const auto found = std::ranges::find(marker.pieces, Piece::Kind::same_key, &Piece::kind);
  return found == marker.pieces.end() ? 0 : found - marker.pieces.begin() + 1;
}

/// Whether models put whitespace between two pieces even where their template has none.
bool may_part(const Piece& left, const Piece& right) {
  if (left.kind != Piece::Kind::literal || right.kind != Piece::Kind::literal) return false;
  return left.is_tag() || right.is_tag() || left.text == "{" || left.text == "[" ||
         left.text == "," || left.text == ":" || right.text == "}" || right.text == "]";
}

/// The schema that a tool's arguments are held to. A tool that is not strict may have any, which is
/// followed if it can be.
OrderedJson followed_schema(const Tool& tool, grammar::Rules& rules) {
  constexpr size_t kMostSpentOnLooseTools = 8'000'000;
  if (!tool.parameters.present()) return {{"type", "object"}, {"additionalProperties", false}};
  OrderedJson schema = tool.parameters.json();
  schema["type"] = "object";
  if (!tool.is_strict && rules.spent() > kMostSpentOnLooseTools) return {{"type", "object"}};
  grammar::Rules trial;  // A failure here leaves our own rules untouched.
  try {
    const grammar::JsonRules json(trial);
    const RuleId root = grammar::SchemaCompiler(schema, json).compile(schema);
    grammar::Rules(trial).finish(root);
    if (tool.is_strict || trial.spent() < kMostSpentOnLooseTools / 2) return schema;
  } catch (const Error& error) {
    if (tool.is_strict) tool.parameters.refuse(error.what());
  }
  rules.spend(std::min(trial.spent(), kMostSpentOnLooseTools / 2));
  return {{"type", "object"}};
}

}  // namespace

CallRules::CallRules(const ReplySyntax& syntax, const Expectation& expectation,
                     grammar::Rules& rules)
    : syntax_(syntax),
      expectation_(expectation),
      rules_(rules),
      json_(rules),
      values_(rules, syntax.values),
      strings_(rules, notation_of_strings(syntax)),
      gap_(rules.choice({json_.space, rules.text("\n\n")})) {
  // A call may lead to another, so each is declared before any is made.
  after_names_.resize(expectation.tools.size());
  for (RuleId& rest : after_names_) rest = rules_.declare();
  for (size_t index = 0; index < after_names_.size(); ++index)
    rules_.extend(after_names_[index], after_name(expectation.tools[index]));
}

std::vector<const Marker*> CallRules::markers(Place from, Place to) const {
  std::vector<const Marker*> found;
  for (const Marker& marker : syntax_.markers) {
    if (marker.from == from && marker.to == to && !marker.is_variant) found.push_back(&marker);
  }
  return found;
}

RuleId CallRules::spell(const Marker& marker, std::string_view name, std::optional<RuleId> key) {
  return spell_pieces(marker, pieces_of_last_key(marker), marker.pieces.size(), name, key);
}

RuleId CallRules::spell_pieces(const Marker& marker, size_t first, size_t end,
                               std::string_view name, std::optional<RuleId> key) {
  const Pieces& pieces = marker.pieces;
  std::vector<RuleId> parts;
  for (size_t index = first; index < end; ++index) {
    const Piece& piece = pieces[index];
    if (index > 0 && may_part(pieces[index - 1], piece)) parts.push_back(gap_);
    const bool borders_string = (index == 0 && marker.from == Place::string) ||
                                (index + 1 == pieces.size() && marker.to == Place::string);
    const bool ends_hole = index > 0 ? pieces[index - 1].text.empty() : marker.from == Place::name;
    switch (piece.kind) {
      case Piece::Kind::literal: parts.push_back(rules_.text(piece.text)); break;
      case Piece::Kind::space:
        parts.push_back(borders_string || ends_hole
                            ? rules_.text(piece.text)
                            : rules_.choice({rules_.text(piece.text), gap_}));
        break;
      case Piece::Kind::name: parts.push_back(rules_.text(name)); break;
      case Piece::Kind::key:
      case Piece::Kind::same_key: parts.push_back(key.value_or(rules_.text(""))); break;
      case Piece::Kind::word: parts.push_back(any_word(rules_)); break;
      case Piece::Kind::number:
        parts.push_back(rules_.repeat(rules_.byte(grammar::bytes_between('0', '9')), 1, 4));
        break;
    }
  }
  return rules_.sequence(std::move(parts));
}

RuleId CallRules::calls_from(Place place) {
  std::vector<RuleId> forms;
  for (const Marker* marker : markers(place, Place::name)) {
    for (size_t index = 0; index < after_names_.size(); ++index) {
      forms.push_back(
          rules_.sequence({spell(*marker, expectation_.tools[index].name), after_names_[index]}));
    }
  }
  return rules_.choice(forms);
}

RuleId CallRules::after_arguments(Place place) {
  if (const auto known = endings_.find(place); known != endings_.end()) return known->second;
  std::vector<RuleId> forms;
  for (const Marker* marker : markers(place, Place::end)) forms.push_back(spell(*marker));
  if (expectation_.may_call_several) forms.push_back(calls_from(place));
  const RuleId ending = rules_.choice(forms);
  return endings_[place] = place == Place::arguments ? rules_.sequence({gap_, ending}) : ending;
}

RuleId CallRules::after_name(const Tool& tool) {
  const OrderedJson schema = followed_schema(tool, rules_);
  const bool is_json = syntax_.find(Place::name, Place::arguments) != nullptr;
  return tool.parameters.blame(
      [&] { return is_json ? json_arguments(schema) : tagged_arguments(schema); });
}

RuleId CallRules::json_arguments(const OrderedJson& schema) {
  std::vector<RuleId> leads;
  for (const Marker* marker : markers(Place::name, Place::arguments))
    leads.push_back(spell(*marker));
  const RuleId object = grammar::SchemaCompiler(schema, json_).compile(schema);
  return rules_.sequence(
      {rules_.choice(leads), json_.after_space(object), after_arguments(Place::arguments)});
}

RuleId CallRules::argument_after(const Marker& marker, const Argument& argument) {
  RuleId value = marker.to == Place::string ? argument.string : argument.value;
  if (marker.is_untyped) value = rules_.choice({argument.string, argument.value});
  std::vector<RuleId> parts = {spell(marker, "", argument.key), value};
  if (const Marker* closing = syntax_.find(marker.to, Place::end))
    parts.push_back(spell_pieces(*closing, 0, pieces_of_last_key(*closing), "", argument.key));
  return rules_.sequence(std::move(parts));
}

RuleId CallRules::tagged_arguments(const OrderedJson& schema) {
  grammar::SchemaCompiler as_string(schema, strings_);
  grammar::SchemaCompiler as_value(schema, values_);
  std::vector<Argument> arguments;
  std::vector<grammar::Presence> presences;
  const auto add = [&](RuleId key, const OrderedJson& property, grammar::Presence presence) {
    const auto only = [&](OrderedJson types) {
      return OrderedJson{{"type", std::move(types)}, {"allOf", OrderedJson::array({property})}};
    };
    arguments.push_back({key, as_string.compile(only("string")),
                         as_value.compile(only({"number", "boolean", "null", "array", "object"}))});
    presences.push_back(presence);
  };
  const OrderedJson object = as_value.written_out(schema);
  const OrderedJson properties = grammar::properties_of(object);
  for (const auto& [name, property] : properties.items()) {
    add(rules_.text(name), property,
        grammar::is_required(object, name) ? grammar::Presence::required
                                           : grammar::Presence::optional);
  }
  if (properties.empty())
    add(any_word(rules_), object.value("additionalProperties", OrderedJson(true)),
        grammar::Presence::repeated);

  // The state is the place that the argument before has left off in.
  constexpr Place kStates[] = {Place::name, Place::string, Place::value};
  const auto member = [&](size_t index, int state) {
    std::vector<grammar::MemberSpelling::Step> steps;
    for (const int next : {1, 2}) {
      for (const Marker* marker : markers(kStates[state], kStates[next]))
        steps.push_back({argument_after(*marker, arguments[index]), next});
    }
    return steps;
  };
  return grammar::list_members(
      presences, {member, [&](int state) { return after_arguments(kStates[state]); }}, rules_);
}

}  // namespace bitlens::reply
