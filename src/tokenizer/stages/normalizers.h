#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/stages/pattern.h"

namespace bitlens {

/// One step that rewrites text before it is split. It takes and gives valid UTF-8.
using Normalizer = std::function<std::string(std::string_view)>;

/// Applies each of `steps` in turn.
std::string normalize(const std::vector<Normalizer>& steps, std::string_view text);

enum class UnicodeForm { nfc, nfd, nfkc, nfkd };

/// Puts text into a Unicode normalization form.
Normalizer unicode_normalizer(UnicodeForm form);

/// Puts `prefix` before any text that is not empty.
Normalizer prepend_normalizer(std::string prefix);

/// Replaces each match of `pattern`.
Normalizer replace_normalizer(Pattern pattern, std::string replacement);

/// Spells each space as SentencePiece does.
Normalizer space_marker_normalizer();

}  // namespace bitlens
