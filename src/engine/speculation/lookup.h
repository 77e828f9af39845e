#pragma once

#include <cstdint>
#include <span>

#include "bitlens/types.h"

namespace bitlens {

constexpr int64_t kLongestMatch = 24;

struct LookupMatch {
  Token token = 0;
  int64_t length = 0;  ///< How many of the last tokens matched, up to kLongestMatch. 0: none.
};

/// The token that followed the longest earlier occurrence of the end of `text`, and the latest of
/// equals.
LookupMatch look_up_continuation(std::span<const Token> text);

}  // namespace bitlens
