#pragma once

#include <string_view>
#include <vector>

#include "tokenizer/stages/pre_tokenizers.h"

namespace bitlens {

/// What a GGUF file means by the name in "tokenizer.ggml.pre".
struct GgufPreset {
  std::vector<std::string_view> names;
  std::vector<std::string_view> splits;  ///< Regular expressions, applied in turn.
  bool whole_words = false;              ///< A word that is itself a token is not merged.
  bool adds_bos = false;                 ///< Unless the file says otherwise.
  std::string_view dropped;  ///< A regular expression for what is deleted first, if anything.

  std::vector<PreTokenizer> steps() const;
};

/// The presets that a file may be written with, under their first names, best known first.
const std::vector<GgufPreset>& gguf_presets();

/// The preset with this name, which may be one that is only read, or null.
const GgufPreset* find_gguf_preset(std::string_view name);

}  // namespace bitlens
