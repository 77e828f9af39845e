#include "reply/syntax.h"

#include <fmt/format.h>

#include <algorithm>

namespace bitlens::reply {

bool Marker::is_distinct() const {
  return !pieces.empty() && std::ranges::any_of(pieces, [](const Piece& piece) {
    return piece.is_tag() || piece.text == "<";
  });
}

std::string Marker::trigger() const {
  std::string text;
  for (const Piece& piece : pieces) {
    if (piece.kind == Piece::Kind::space && text.empty()) continue;
    if (piece.kind != Piece::Kind::literal) break;
    text += piece.text;
    if (piece.is_tag()) break;
  }
  return text;
}

void ReplySyntax::add(Marker marker) {
  const auto is_alike = [&](const Marker& other) {
    return other.from == marker.from && other.to == marker.to && other.pieces == marker.pieces;
  };
  const auto known = std::ranges::find_if(markers, is_alike);
  if (known == markers.end()) {
    markers.push_back(std::move(marker));
  } else if (!marker.is_variant) {
    known->is_variant = false;
  }
}

const Marker* ReplySyntax::find(Place from, Place to) const {
  const auto found = std::ranges::find_if(markers, [&](const Marker& marker) {
    return marker.from == from && marker.to == to && !marker.is_variant;
  });
  return found != markers.end() ? &*found : nullptr;
}

std::string ReplySyntax::example_call(std::string_view name, std::string_view key,
                                      std::string_view value) const {
  const Place inside =
      find(Place::name, Place::arguments) != nullptr ? Place::arguments : Place::string;
  const Marker* opening = find(Place::answer, Place::name);
  const Marker* middle = find(Place::name, inside);
  const Marker* closing = find(inside, Place::end);
  if (opening == nullptr || middle == nullptr || closing == nullptr) return {};
  const std::string arguments =
      inside == Place::string ? std::string(value) : fmt::format(R"({{"{}": "{}"}})", key, value);
  return spell(opening->pieces, name) + spell(middle->pieces, name, key) + arguments +
         spell(closing->pieces, name, key);
}

std::string spell(std::span<const Piece> pieces, std::string_view name, std::string_view key) {
  std::string text;
  for (const Piece& piece : pieces) {
    switch (piece.kind) {
      case Piece::Kind::literal:
      case Piece::Kind::space: text += piece.text; break;
      case Piece::Kind::name: text += name; break;
      case Piece::Kind::key:
      case Piece::Kind::same_key: text += key; break;
      case Piece::Kind::word:
      case Piece::Kind::number: text += '0'; break;
    }
  }
  return text;
}

}  // namespace bitlens::reply
