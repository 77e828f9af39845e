#include "reply/learning/learning.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "reply/learning/probes.h"

namespace bitlens::reply {
namespace {

using Calls = std::vector<std::vector<OrderedJson>>;
using Turn = std::vector<Marker>;

// These compare and count pieces without regard to whitespace.

Pieces solid(Pieces pieces) {
  std::erase_if(pieces, [](const Piece& piece) { return piece.kind == Piece::Kind::space; });
  return pieces;
}

Pieces reversed(const Pieces& pieces) { return {pieces.rbegin(), pieces.rend()}; }

size_t shared_start(const Pieces& first, const Pieces& second) {
  const Pieces left = solid(first);
  return std::ranges::mismatch(left, solid(second)).in1 - left.begin();
}

bool starts_with(const Pieces& pieces, const Pieces& start) {
  return shared_start(pieces, start) == solid(start).size();
}

/// Without the first `count`, and the whitespace after them.
Pieces after_first(const Pieces& pieces, size_t count) {
  auto rest = pieces.begin();
  for (; rest != pieces.end() && (count > 0 || rest->kind == Piece::Kind::space); ++rest)
    count -= rest->kind == Piece::Kind::space ? 0 : 1;
  return {rest, pieces.end()};
}

Pieces before_shared_end(const Pieces& pieces, const Pieces& other) {
  return reversed(after_first(reversed(pieces), shared_start(reversed(pieces), reversed(other))));
}

Pieces trimmed(const Pieces& pieces) { return after_first(before_shared_end(pieces, {}), 0); }

bool speaks_of_thinking(const Piece& piece) {
  std::string text = piece.text;
  for (char& letter : text) letter = static_cast<char>(letter | 0x20);
  return text.find("think") != std::string::npos || text.find("thought") != std::string::npos;
}

/// A prompt may call the assistant otherwise than its past turns do.
void rename_role(Pieces& turn, const Pieces& prompt) {
  const auto [own, other] = std::ranges::mismatch(turn, prompt);
  if (own != turn.end() && other != prompt.end() && own->text == "assistant") *own = *other;
}

class Learner {
 public:
  Learner(const Render& render, std::span<const std::string> stop_tokens)
      : render_(render), stop_tokens_(stop_tokens) {}

  ReplySyntax learn(const Knows& knows) {
    for (const OrderedJson& setting : {OrderedJson(), OrderedJson(true), OrderedJson(false)})
      observe_turns(setting);
    learn_thoughts();
    if (!syntax_.can_think()) add_known_thoughts(knows, syntax_);
    for (const Turn& turn : turns_) add_turn(turn, false);
    if (const Marker* marker = syntax_.find(Place::name, Place::string);
        marker != nullptr && !marker->pieces.empty())
      learn_tagged_arguments();
    add_known_variants(syntax_);
    add_shortcuts();
    return std::move(syntax_);
  }

 private:
  /// What the template writes after the question, with thinking on, off or as it is by default.
  std::string written(const OrderedJson& answer, const OrderedJson& thinks = {}) const {
    constexpr size_t kLongestTurn = 8000;
    OrderedJson variables = probe::conversation(answer);
    if (!thinks.is_null()) variables["enable_thinking"] = variables["thinking"] = thinks;
    const std::string prompt = render_(variables);
    const size_t question = prompt.rfind(probe::kQuestion);
    return question == std::string::npos
               ? ""
               : prompt.substr(question + probe::kQuestion.size(), kLongestTurn);
  }

  Turn turn_of(const OrderedJson& answer, const OrderedJson& thinks = {}) const {
    return probe::cut_into_markers(probe::lex(written(answer, thinks)));
  }

  /// Keeps the turns of each kind, without the header that the prompt supplies.
  void observe_turns(const OrderedJson& thinks) {
    const Calls one = {{probe::string()}};
    const Calls two = {{probe::string()}, {probe::string()}};
    const Pieces prompt = turn_of(nullptr, thinks)[0].pieces;
    std::vector<Turn> turns;
    size_t header = solid(prompt).size();
    for (const OrderedJson& answer :
         {probe::answer("", probe::kText), probe::answer("", "", one), probe::answer("", "", two),
          probe::answer("", probe::kText, one), probe::answer(probe::kThought, probe::kText),
          probe::answer(probe::kThought, "", one)}) {
      Turn turn = turn_of(answer, thinks);
      if (turn.size() == 1) continue;
      rename_role(turn[0].pieces, prompt);
      header = std::min(header, shared_start(prompt, turn[0].pieces));
      turns.push_back(std::move(turn));
    }
    if (thinks == true) thinking_prompt_ = prompt;
    if (thinks.is_null() && !turns.empty()) note_padding(turns[0], prompt);
    for (Turn& turn : turns) {
      Marker& first = turn[0];
      const Pieces whole = std::exchange(first.pieces, after_first(first.pieces, header));
      if (first.to == Place::thought && first.pieces.empty())
        first.pieces = opener_in_prompt(prompt, whole, header);
      turns_.push_back(std::move(turn));
    }
  }

  void note_padding(const Turn& turn, const Pieces& prompt) {
    if (turn[0].to != Place::text) return;
    const auto is_space = [](const Pieces& pieces) {
      return !pieces.empty() && pieces[0].kind == Piece::Kind::space;
    };
    syntax_.pads_text_before = is_space(reversed(turn[0].pieces)) && !is_space(reversed(prompt));
    syntax_.pads_text_after = is_space(turn[1].pieces);
    turn_end_ = turn[1].pieces;
  }

  /// For a thought that follows the header at once: the header opens it, or the prompt does.
  static Pieces opener_in_prompt(const Pieces& prompt, const Pieces& whole, size_t header) {
    constexpr size_t kLongestOpener = 4;
    for (size_t size = 1; size <= std::min(header, kLongestOpener); ++size) {
      Pieces opener = after_first(whole, header - size);
      if (speaks_of_thinking(opener[0])) return opener;
    }
    return after_first(prompt, header);
  }

  const Marker* observed(Place from, Place to) const {
    for (const Turn& turn : turns_) {
      for (const Marker& marker : turn) {
        if (marker.from == from && marker.to == to) return &marker;
      }
    }
    return nullptr;
  }

  /// A thought's closer is what its marker to the answer has, and the turn's own marker lacks.
  void learn_thoughts() {
    for (const Turn& turn : turns_) {
      if (turn[0].to != Place::thought || turn[0].pieces.empty()) continue;
      const Marker* direct = observed(Place::start, turn[1].to);
      const Pieces leaving = trimmed(turn[1].pieces);
      if (direct == nullptr || leaving.empty() || leaving[0].kind != Piece::Kind::literal) continue;
      syntax_.add({Place::start, Place::thought, trimmed(turn[0].pieces)});
      if (syntax_.can_think()) continue;
      Pieces closer = before_shared_end(leaving, direct->pieces);
      if (closer.empty()) {  // Every turn has a thought, if only an empty one.
        const auto last = std::ranges::find_if(leaving, speaks_of_thinking);
        closer.assign(leaving.begin(), (last != leaving.end() ? last : leaving.begin()) + 1);
      }
      syntax_.add({Place::thought, Place::answer, closer});
    }
  }

  /// Makes a marker from the start or a thought one from Place::answer, without the thought's part.
  bool restart_at_answer(Marker& marker) {
    const Marker* opener = syntax_.find(Place::start, Place::thought);
    const Marker* closer = syntax_.find(Place::thought, Place::answer);
    const bool leaves_thought = std::exchange(marker.from, Place::answer) == Place::thought;
    marker.pieces = trimmed(marker.pieces);
    if (closer == nullptr) return !leaves_thought;
    const Pieces closing = closer->pieces;
    const bool is_opened = !leaves_thought && starts_with(marker.pieces, opener->pieces);
    const Pieces rest = after_first(marker.pieces, is_opened ? solid(opener->pieces).size() : 0);
    if (!starts_with(rest, closing)) return !leaves_thought;
    marker.pieces = after_first(rest, solid(closing).size());
    if (!leaves_thought && !is_opened) syntax_.add({Place::start, Place::answer, closing});
    return true;
  }

  bool is_stop_token(const Piece& piece) const {
    return std::ranges::count(stop_tokens_, piece.text) > 0;
  }

  void add_ending(Marker marker) {
    Pieces& pieces = marker.pieces;
    if (marker.from == Place::text) {
      pieces = trimmed(pieces);
      const bool is_markup = !pieces.empty() && (pieces[0].is_tag() || pieces[0].text == "[");
      if (is_markup && !is_stop_token(pieces[0]))
        syntax_.add({Place::text, Place::end, pieces, true});
      return;
    }
    if (!is_in_call(marker.from)) return;
    // A grammar leaves the end of the turn to the stop token.
    Pieces closing = before_shared_end(pieces, turn_end_);
    closing.erase(
        std::ranges::find_if(closing, [&](const Piece& piece) { return is_stop_token(piece); }),
        closing.end());
    const bool needs_marker = marker.from == Place::string || marker.from == Place::value;
    if (!needs_marker || !solid(closing).empty())
      syntax_.add({marker.from, Place::end, before_shared_end(closing, {}), marker.is_variant});
    syntax_.add({marker.from, Place::end, before_shared_end(pieces, {}), true});
  }

  void add_turn(const Turn& turn, bool is_variant) {
    for (Marker marker : turn) {
      marker.is_variant = is_variant;
      if (marker.to == Place::thought) continue;
      if (marker.to == Place::end || (marker.to == Place::text && is_in_call(marker.from))) {
        add_ending(marker);
      } else if (marker.from == Place::start || marker.from == Place::thought) {
        if (restart_at_answer(marker)) syntax_.add(marker);
      } else if (marker.from == Place::text) {
        marker.pieces = trimmed(marker.pieces);
        // In the midst of a text, a brace or a name alone does not start a call.
        if (marker.is_distinct() ||
            marker.trigger().find_first_not_of("{[\"name:") != std::string::npos)
          syntax_.add(marker);
      } else {
        syntax_.add(marker);
      }
    }
  }

  /// Each argument has markers of its own, which may depend on its type and on what it holds.
  void learn_tagged_arguments() {
    const OrderedJson awkward = probe::string("\"'\\<&\n");
    const OrderedJson number = probe::kNumber;
    for (const OrderedJson& text : {probe::string(), awkward}) {
      for (const Calls& calls :
           {Calls{{text, text, number, number, text}, {number}, {}, {text}, {number}}, Calls{{}},
            Calls{{text}}, Calls{{number}}, Calls{{text, text, number, number, text}}}) {
        // A template may write the text after the calls, which then end otherwise.
        for (const std::string_view beside : {std::string_view(), probe::kText}) {
          Turn turn = turn_of(probe::answer("", beside, calls));
          std::erase_if(turn, [](const Marker& marker) { return !is_in_call(marker.from); });
          for (Marker& marker : turn) loosen_type_label(marker);
          add_turn(turn, text == awkward);
        }
      }
    }
    mark_untyped_arguments();
    const std::string spelled = written(probe::answer("", "", {{awkward}}));
    syntax_.strings_have_escapes = spelled.find("<&\\n") != std::string::npos;
    learn_notation();
  }

  /// Some markers name the value's type, which the value shows anyway.
  static void loosen_type_label(Marker& marker) {
    for (Piece& piece : marker.pieces) {
      if (marker.to == Place::value && (piece.text == "number" || piece.text == "integer"))
        piece = {Piece::Kind::word};
    }
  }

  void mark_untyped_arguments() {
    const Marker* to_string = syntax_.find(Place::name, Place::string);
    const Marker* to_value = syntax_.find(Place::name, Place::value);
    if (to_value == nullptr || to_string->pieces != to_value->pieces) return;
    const Piece last = to_string->pieces.back();
    for (Marker marker : std::exchange(syntax_.markers, {})) {
      if (marker.from == Place::value) marker.from = Place::string;
      if (marker.to == Place::value) marker.to = Place::string;
      marker.is_untyped =
          marker.to == Place::string && !marker.pieces.empty() && marker.pieces.back() == last;
      syntax_.add(marker);
    }
  }

  /// How a list and an object are written, and the strings and words in them.
  void learn_notation() {
    const OrderedJson list = OrderedJson::array({probe::string(), true, {{probe::kText, 1}}});
    const std::string text = written(probe::answer("", "", {{list, true, nullptr}}));
    const size_t string = text.find(probe::kStringStart);
    const size_t bracket = text.rfind('[', string);
    if (string == std::string::npos || bracket == std::string::npos) return;
    grammar::Notation& values = syntax_.values;
    values.takes_python = text.find("True", string) != std::string::npos ||
                          text.find("None", string) != std::string::npos;
    values.quotes_keys = text.find("{" + std::string(probe::kText)) == std::string::npos;
    const std::string quote(
        without_leading_space(std::string_view(text).substr(bracket + 1, string - bracket - 1)));
    const bool closes_too = text.find(std::string(probe::kStringEnd) + quote) != std::string::npos;
    if (quote.size() < 2 || !closes_too) return;
    values.quote = quote;
    values.has_escapes = false;
    values.not_in_strings = {quote};
  }

  /// What follows from the markers that were seen.
  void add_shortcuts() {
    syntax_.add({Place::answer, Place::text});
    for (const Marker& marker : std::vector(syntax_.markers)) {
      const bool starts_with_tag =
          !marker.pieces.empty() && marker.pieces[0].kind == Piece::Kind::literal;
      if (marker.from == Place::answer && marker.opens_calls() && marker.is_distinct() &&
          starts_with_tag)
        syntax_.add({Place::text, marker.to, marker.pieces, marker.is_variant});
      // For a prompt that leaves the turn's header to the model.
      const bool repeats_prompt =
          std::ranges::count(thinking_prompt_, marker.trigger(), &Piece::text) > 0;
      if (marker.from == Place::text && marker.opens_calls() && marker.is_distinct() &&
          !repeats_prompt)
        syntax_.add({Place::answer, marker.to, marker.pieces, marker.is_variant});
    }
    if (!syntax_.can_think()) return;
    const Pieces closer = syntax_.find(Place::thought, Place::answer)->pieces;
    // Where a thought is a message of its own, its closer ends any message and starts the next.
    const bool ends_messages = starts_with(reversed(thinking_prompt_), reversed(closer)) &&
                               !std::ranges::any_of(closer, speaks_of_thinking);
    syntax_.add({ends_messages ? Place::text : Place::start, Place::answer, closer, true});
    if (ends_messages)
      syntax_.add({Place::answer, Place::thought,
                   syntax_.find(Place::start, Place::thought)->pieces, true});
  }

  const Render& render_;
  std::span<const std::string> stop_tokens_;
  std::vector<Turn> turns_;
  Pieces thinking_prompt_;
  Pieces turn_end_;  ///< What follows a text.
  ReplySyntax syntax_;
};

}  // namespace

ReplySyntax learn_syntax(const Render& render, const Knows& knows,
                         std::span<const std::string> stop_tokens) {
  return Learner(render, stop_tokens).learn(knows);
}

}  // namespace bitlens::reply
