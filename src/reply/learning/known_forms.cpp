#include "reply/learning/known_forms.h"

#include <algorithm>

#include "reply/learning/probes.h"

namespace bitlens::reply {
namespace {

constexpr std::string_view kPythonCalls =
    "<|tool_call_start|>[{% for call in calls %}{{ call.function.name }}("
    "{% for key, value in call.function.arguments | items %}"
    "{{ key }}={{ value | tojson if value is string else value }}{{ ', ' if not loop.last }}"
    "{% endfor %}){{ ', ' if not loop.last }}{% endfor %}]<|tool_call_end|>";

constexpr CallForm kCallForms[] = {
    {"<|tool_call_start|>", kPythonCalls},
    {"<|tool_list_start|>", kPythonCalls},
    {"<|tool_call|>", "<|tool_call|>{{ calls | map(attribute='function') | list | tojson }}"},
    {"<|tool_call_argument_begin|>",
     "<|tool_calls_section_begin|>{% for call in calls %}<|tool_call_begin|>functions."
     "{{ call.function.name }}:{{ loop.index0 }}<|tool_call_argument_begin|>"
     "{{ call.function.arguments | tojson }}<|tool_call_end|>{% endfor "
     "%}<|tool_calls_section_end|>"},
    {"",
     "{% for call in calls %}{{ '\\n' if not loop.first }}<tool_call>\n"
     "{{ call.function | tojson }}\n</tool_call>{% endfor %}"}};

constexpr std::pair<std::string_view, std::string_view> kThoughtTags[] = {
    {"<think>", "</think>"},
    {"[THINK]", "[/THINK]"},
    {"<|channel>thought", "<channel|>"},
    {"<|inner_prefix|>", "<|inner_suffix|>"},
    {"<|START_THINKING|>", "<|END_THINKING|>"},
    {"<|think|>", "<|end|><|begin|>assistant"}};

struct Variant {
  std::string_view sign;  ///< A marker of the template holds this.
  Place from;
  Place to;
  std::string_view text;
};

// In OpenAI's Harmony format, the recipient and the channel may come in either order.
constexpr std::string_view kHarmony = "<|channel|>commentary";
constexpr Variant kVariants[] = {
    {kHarmony, Place::answer, Place::name, "<|channel|>commentary to=functions.NAME"},
    {kHarmony, Place::answer, Place::name, "<|channel|>analysis to=functions.NAME"},
    {kHarmony, Place::answer, Place::text, "<|channel|>commentary<|message|>"},
    {kHarmony, Place::name, Place::arguments, " <|constrain|>json<|message|>"},
    {kHarmony, Place::name, Place::arguments, " json<|message|>"},
    {kHarmony, Place::name, Place::arguments, " code<|message|>"},
    {kHarmony, Place::name, Place::arguments, "<|message|>"},
    {kHarmony, Place::name, Place::arguments,
     "<|channel|>commentary <|constrain|>json<|message|>"}};

Pieces joined(Pieces first, const Pieces& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// A call that is one JSON object may name its arguments otherwise, lack them, or put them first.
void add_json_variants(ReplySyntax& syntax) {
  const Marker* middle = syntax.find(Place::name, Place::arguments);
  const Marker* ending = syntax.find(Place::arguments, Place::end);
  if (middle == nullptr || ending == nullptr || !spell(middle->pieces).starts_with("\",")) return;
  const Pieces closing = ending->pieces;
  const std::vector<Marker> learned = syntax.markers;
  const Pieces before_name = probe::pieces_of(R"("name": "NAME)");
  for (const std::string key : {"\"arguments\":", "\"parameters\":"}) {
    syntax.add({Place::name, Place::arguments, probe::pieces_of("\", " + key), true});
    for (const Marker& marker : learned) {
      const auto name = std::ranges::search(marker.pieces, before_name).begin();
      if (!marker.opens_calls() || !marker.is_distinct() || name == marker.pieces.end()) continue;
      syntax.add({marker.from, Place::arguments,
                  joined({marker.pieces.begin(), name}, probe::pieces_of(key)), true});
    }
  }
  syntax.add({Place::arguments, Place::end,
              joined(probe::pieces_of(R"(, "name": "NAME")"), closing), true});
  for (const Marker& marker : learned) {
    if (marker.from == Place::arguments)
      syntax.add({Place::name, marker.to, joined(probe::pieces_of("\""), marker.pieces), true});
  }
}

}  // namespace

const CallForm& choose_call_form(const Knows& knows) {
  return *std::ranges::find_if(
      kCallForms, [&](const CallForm& form) { return form.is_generic() || knows(form.sign); });
}

void add_known_thoughts(const Knows& knows, ReplySyntax& syntax) {
  for (const auto& [opening, closing] : kThoughtTags) {
    const Pieces opener = probe::pieces_of(opening);
    const Pieces closer = probe::pieces_of(closing);
    if (!knows(opener[0].text) && (closer.size() > 1 || !knows(closing))) continue;
    syntax.add({Place::start, Place::thought, opener});
    syntax.add({Place::thought, Place::answer, closer});
    return;
  }
}

void add_known_variants(ReplySyntax& syntax) {
  const std::vector<Marker> learned = syntax.markers;
  for (const Variant& variant : kVariants) {
    const auto has_sign = [&](const Marker& marker) {
      return spell(marker.pieces).find(variant.sign) != std::string::npos;
    };
    if (std::ranges::any_of(learned, has_sign))
      syntax.add({variant.from, variant.to, probe::pieces_of(variant.text)});
  }
  add_json_variants(syntax);
}

}  // namespace bitlens::reply
