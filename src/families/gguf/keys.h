#pragma once

#include <vector>

#include "families/gguf/traits.h"

namespace bitlens {

/// The table by which an architecture's keys are both read and written: the common keys, amended
/// by its own.
std::vector<GgufKey> gguf_keys(const GgufTraits& traits);

}  // namespace bitlens
