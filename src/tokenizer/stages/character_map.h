#pragma once

#include <string_view>

#include "tokenizer/stages/normalizers.h"

namespace bitlens {

/// Applies the replacement rules that a SentencePiece model carries as `precompiled_charsmap`.
Normalizer character_map_normalizer(std::string_view compiled_rules);

}  // namespace bitlens
