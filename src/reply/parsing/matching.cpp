#include "reply/parsing/matching.h"

#include <algorithm>

namespace bitlens::reply {
namespace {

/// Of a hole or a run of whitespace. It bounds the text that waits for a marker.
constexpr size_t kLongestRun = 256;
constexpr std::string_view kNotInNames = " \t\r\n<>\"'`{}[]():,=|;\\";
constexpr std::string_view kNotInWords = " \t\r\n<>\"'`{}[](),=|;\\";

using Fit = Match::Fit;

class Matcher {
 public:
  Matcher(const Marker& marker, std::string_view text, const MatchContext& context)
      : marker_(marker), text_(text), rest_(text), context_(context) {}

  Match run() {
    const Pieces& pieces = marker_.pieces;
    Fit fit = Fit::whole;
    for (size_t index = 0; index < pieces.size() && fit == Fit::whole; ++index) {
      if (pieces[index].kind == Piece::Kind::space) {
        const bool borders_string = (index == 0 && marker_.from == Place::string) ||
                                    (index + 1 == pieces.size() && marker_.to == Place::string);
        if (borders_string) fit = take_if_there(pieces[index].text);
        continue;
      }
      if (match_.last != nullptr) skip_space();
      if (rest_.empty()) return finish(Fit::so_far);
      fit = take(index);
      match_.last = fit == Fit::whole ? &pieces[index] : nullptr;
    }
    if (fit != Fit::whole || marker_.to != Place::arguments) return finish(fit);
    skip_space();
    return finish(rest_.empty() ? Fit::so_far : rest_[0] == '{' ? Fit::whole : Fit::none);
  }

 private:
  Match finish(Fit fit) {
    match_.fit = fit;
    match_.length = text_.size() - rest_.size();
    return match_;
  }

  void skip_space() {
    rest_.remove_prefix(std::min(
        {rest_.substr(0, kLongestRun).find_first_not_of(kWhitespace), rest_.size(), kLongestRun}));
  }

  Fit take_literal(std::string_view literal) {
    if (!rest_.starts_with(literal)) return literal.starts_with(rest_) ? Fit::so_far : Fit::none;
    rest_.remove_prefix(literal.size());
    return Fit::whole;
  }

  Fit take_if_there(std::string_view space) {
    return take_literal(space) == Fit::so_far && !context_.is_last ? Fit::so_far : Fit::whole;
  }

  Fit take_run(size_t size, std::string_view* into = nullptr) {
    if (size == 0 || std::min(size, rest_.size()) >= kLongestRun) return Fit::none;
    if (size >= rest_.size() && !context_.is_last) return Fit::so_far;
    if (into != nullptr) *into = rest_.substr(0, size);
    rest_.remove_prefix(std::min(size, rest_.size()));
    return Fit::whole;
  }

  /// A tool's name may hold what would end any other.
  Fit take_name(std::string_view window) {
    size_t size = window.find_first_of(kNotInNames);
    for (const Tool& tool : context_.tools) {
      if (rest_.starts_with(tool.name)) size = std::max(size, tool.name.size());
      if (tool.name.starts_with(rest_) && !context_.is_last) return Fit::so_far;
    }
    return take_run(size, &match_.name);
  }

  /// A key ends where the next literal starts.
  size_t key_size(size_t index, std::string_view window) const {
    const Pieces& pieces = marker_.pieces;
    const bool has_next = index + 1 < pieces.size() && !pieces[index + 1].text.empty();
    if (!has_next) return window.find_first_of(kNotInNames);
    return window.find_first_of(std::string("\n<>\"'{}(),") + pieces[index + 1].text[0]);
  }

  Fit take(size_t index) {
    const Piece& piece = marker_.pieces[index];
    const std::string_view window = rest_.substr(0, kLongestRun);
    switch (piece.kind) {
      case Piece::Kind::name: return take_name(window);
      case Piece::Kind::key: return take_run(key_size(index, window), &match_.key);
      case Piece::Kind::same_key: return take_literal(context_.key);
      case Piece::Kind::word: return take_run(window.find_first_of(kNotInWords));
      case Piece::Kind::number: return take_run(window.find_first_not_of("0123456789"));
      case Piece::Kind::literal:
      case Piece::Kind::space: break;
    }
    return take_literal(piece.text);
  }

  const Marker& marker_;
  std::string_view text_;
  std::string_view rest_;
  const MatchContext& context_;
  Match match_;
};

}  // namespace

Match match_marker(const Marker& marker, std::string_view text, const MatchContext& context) {
  return Matcher(marker, text, context).run();
}

}  // namespace bitlens::reply
