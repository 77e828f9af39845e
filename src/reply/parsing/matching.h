#pragma once

#include "reply/expectation.h"
#include "reply/syntax.h"

namespace bitlens::reply {

/// How a marker fits the start of a text.
struct Match {
  enum class Fit : uint8_t { none, so_far, whole };

  Fit fit = Fit::none;
  size_t length = 0;
  const Piece* last = nullptr;  ///< For `so_far`: the piece with which the text ends, if it does.
  std::string_view name;
  std::string_view key;
};

struct MatchContext {
  std::span<const Tool> tools;
  std::string_view key;  ///< Of the argument before.
  bool is_last = false;  ///< No more text will come.
};

/// Whitespace between pieces is free. Beside a string, only the marker's own is taken.
Match match_marker(const Marker& marker, std::string_view text, const MatchContext& context);

}  // namespace bitlens::reply
