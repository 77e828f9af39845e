#pragma once

#include <span>

#include "base/error.h"
#include "bitlens/types.h"

namespace bitlens {

/// Throws for a token outside a vocabulary of that size.
inline void check_tokens(std::span<const Token> tokens, int64_t vocabulary) {
  for (const Token token : tokens) {
    if (token < 0 || token >= vocabulary)
      fail("token {} is outside the vocabulary of {}", token, vocabulary);
  }
}

}  // namespace bitlens
