#include "reply/reply_grammar.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "grammar/automaton.h"
#include "grammar/schema/validator.h"
#include "reply/call_rules.h"

namespace bitlens::reply {
namespace {

class ReplyRules {
 public:
  ReplyRules(const ReplySyntax& syntax, const Expectation& expectation, grammar::Rules& rules)
      : expectation_(expectation), rules_(rules), calls_(syntax, expectation, rules) {
    const OrderedJsonField& schema = expectation.schema;
    if (!schema.present() || expectation.must_call) return;
    grammar::SchemaCompiler compiler(schema.json(), calls_.json());
    value_ =
        calls_.json().after_space(schema.blame([&] { return compiler.compile(schema.json()); }));
    needs_check_ = !compiler.is_exact();
  }

  RuleId from(Place place) {
    if (place == Place::text) return text(false);
    if (place == Place::thought) return thought();
    if (place == Place::answer) return answer();
    return rules_.choice({answer(), via(Place::start, Place::thought, thought()),
                          via(Place::start, Place::answer, answer())});
  }

  bool needs_check() const { return needs_check_; }

 private:
  RuleId via(Place from, Place to, RuleId rest) {
    std::vector<RuleId> leads;
    for (const Marker* marker : calls_.markers(from, to)) leads.push_back(calls_.spell(*marker));
    return rules_.sequence(
        {from == Place::thought ? rules_.text("") : calls_.gap(), rules_.choice(leads), rest});
  }

  /// Any text in which no marker to that place starts.
  RuleId prose(Place from, Place to) {
    std::vector<std::string> triggers;
    for (const Marker* marker : calls_.markers(from, to)) {
      if (!marker->trigger().empty() && (to != Place::name || !expectation_.tools.empty()))
        triggers.push_back(marker->trigger());
    }
    return rules_.without(triggers);
  }

  RuleId thought() {
    return rules_.sequence(
        {prose(Place::thought, Place::answer), via(Place::thought, Place::answer, answer())});
  }

  RuleId answer() {
    if (answer_) return *answer_;
    std::vector<RuleId> forms = {calls_.calls_from(Place::answer)};
    if (!expectation_.must_call) {
      for (const Marker* marker : calls_.markers(Place::answer, Place::text))
        forms.push_back(rules_.sequence({calls_.spell(*marker), text(marker->pieces.empty())}));
    }
    return *(answer_ = rules_.sequence({calls_.gap(), rules_.choice(forms)}));
  }

  /// With `is_unmarked`, what would look like the start of a call must be one.
  RuleId text(bool is_unmarked) {
    if (value_) return *value_;
    const RuleId calls = calls_.calls_from(Place::text);
    const RuleId rest = rules_.sequence(
        {prose(Place::text, Place::name), expectation_.must_call ? calls : rules_.optional(calls)});
    grammar::ByteSet taken;
    for (const Marker* marker : calls_.markers(Place::answer, Place::name)) {
      const std::string trigger = marker->trigger();
      if (!marker->is_distinct() && (trigger.starts_with('{') || trigger.starts_with('[')))
        taken.set(trigger[0]);
    }
    if (!is_unmarked || taken.none() || expectation_.tools.empty()) return rest;
    return rules_.sequence({rules_.byte(~(taken | grammar::bytes_in(kWhitespace))), rest});
  }

  const Expectation& expectation_;
  grammar::Rules& rules_;
  CallRules calls_;
  std::optional<RuleId> value_;  ///< Of the text's schema.
  std::optional<RuleId> answer_;
  bool needs_check_ = false;
};

void check_reply(const Parts& parts, const Expectation& expectation, bool checks_text) {
  std::string text = expectation.continued.value_or("");
  const Tool* tool = nullptr;
  bool has_calls = false;
  for (const Part& part : parts) {
    if (part.kind == Part::Kind::text) text += part.text;
    if (part.kind == Part::Kind::call) tool = expectation.find(part.text);
    if (part.kind != Part::Kind::arguments) continue;
    has_calls = true;
    if (tool != nullptr && tool->is_strict && tool->parameters.present())
      grammar::check_against_schema(part.text, tool->parameters.json());
  }
  if (checks_text && !has_calls) grammar::check_against_schema(text, expectation.schema.json());
}

}  // namespace

Grammar reply_grammar(const ReplySyntax& syntax,
                      const std::shared_ptr<const Expectation>& expectation,
                      const ReplyParser& parser) {
  grammar::Rules rules;
  ReplyRules reply(syntax, *expectation, rules);
  const RuleId root = reply.from(parser.place());
  rules.opening = without_leading_space(parser.pending());
  if (parser.place() == Place::text) rules.opening = expectation->continued.value_or("");
  const bool checks_text = reply.needs_check();
  if (checks_text || std::ranges::any_of(expectation->tools, &Tool::is_strict)) {
    rules.check = [=](std::string_view text) {
      check_reply(ReplyParser(parser).push(text, Ending::whole), *expectation, checks_text);
    };
  }
  const auto finish = [&] { return std::move(rules).finish(root); };
  Grammar result = expectation->schema.present() ? expectation->schema.blame(finish) : finish();
  if (!grammar::Automaton(result.rules()).can_go_on())
    fail("what the prompt ends with cannot be continued as the schema or the tools demand");
  return result;
}

}  // namespace bitlens::reply
