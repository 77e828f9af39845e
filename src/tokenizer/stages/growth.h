#pragma once

#include <cstddef>

#include "base/error.h"

namespace bitlens {

/// Steps that each lengthen a text would soon fill any memory. NFKD, the worst real one, gives 11
/// times the bytes.
inline void check_text_growth(size_t bytes_before, size_t bytes_after) {
  constexpr size_t kMostGrowth = 64;
  if (bytes_after > kMostGrowth * (bytes_before + 4))
    fail("the tokenizer's steps make a text more than {} times as long", kMostGrowth);
}

}  // namespace bitlens
