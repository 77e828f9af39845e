#pragma once

#include <vector>

#include "encodings/layout.h"

namespace bitlens::testing {

/// A codebook that 8 bits cannot hold, like NF4's.
Layout codebook_layout(int group);

/// Those of every GGUF type, and a spread of the other formats'.
std::vector<Layout> every_layout();

/// Draws a row length that suits `layout`.
int64_t draw_columns(const Layout& layout);

/// Whether fast math gives it 12-bit activations, and not 8-bit ones.
bool takes_words(const Layout& layout);

}  // namespace bitlens::testing
