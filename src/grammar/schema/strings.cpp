#include "grammar/schema/strings.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "grammar/regular/dfa.h"
#include "grammar/regular/formats.h"
#include "grammar/regular/regex.h"
#include "grammar/schema/keywords.h"
#include "tokenizer/stages/pattern.h"

namespace bitlens::grammar {

RuleId compile_string(const OrderedJson& constraints, const JsonRules& json, bool& is_exact) {
  const int32_t least = count_of(constraints, "minLength", 0);
  const int32_t most = count_of(constraints, "maxLength", kUnbounded);
  std::vector<std::string> patterns;  // The first to be left out comes last.
  patterns.reserve(json.notation.not_in_strings.size());
  for (const std::string& ending : json.notation.not_in_strings)
    patterns.push_back(fmt::format("^(?![^]*{})", escape_regex(ending)));
  for (const OrderedJson& pattern : constraints.value("pattern", OrderedJson())) {
    patterns.push_back(pattern);
    json.rules.spend(100 * patterns.back().size());
    with_context("pattern", [&] { Pattern::ecmascript(patterns.back()); });
  }
  for (const OrderedJson& name : constraints.value("format", OrderedJson())) {
    const std::string* format = find_format(name.get<std::string>());
    if (format != nullptr && !is_defined_by_pattern(name, constraints)) patterns.push_back(*format);
  }
  if (least > most) return json.rules.declare();

  // Counting characters multiplies an automaton's states.
  constexpr int32_t kLongestCounted = 500;
  if (!patterns.empty()) {
    if (least > 0) patterns.push_back(fmt::format("^[^]{{{}}}", least));
    if (most <= kLongestCounted) patterns.push_back(fmt::format("^[^]{{0,{}}}$", most));
    if (most > kLongestCounted && most != kUnbounded) is_exact = false;
  }
  for (; !patterns.empty(); patterns.pop_back()) {
    const std::optional<Dfa> dfa = Dfa::of_patterns(patterns, json.rules);
    if (!dfa || !dfa->is_exact) is_exact = false;
    if (dfa)
      return dfa->add_to(json.rules, [&](const Characters& set) { return json.character(set); });
  }
  return json.rules.repeat(json.character(Characters::all()), least, most);
}

}  // namespace bitlens::grammar
