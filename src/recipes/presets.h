#pragma once

#include <span>

#include "encodings/quantizers.h"
#include "recipes/matrix_groups.h"

namespace bitlens {

/// A recipe with a name, such as "q4_k_m": which encoding it gives to each matrix.
struct Preset {
  /// A matrix, and where it stands.
  struct Place {
    const ModelSpec& spec;
    const MatrixGroup& group;
    const RoleSpec& part;
  };

  std::string_view name;
  Scheme scheme;
  Quantization (*choose)(const Preset& preset, const Place& place);
  int bits = 0;
  int wide_bits = 0;            ///< Of a mixed MLX recipe.
  uint32_t gguf_file_type = 0;  ///< As llama.cpp numbers its recipes.
  int group = 64;               ///< Of an MLX recipe.
};

std::span<const Preset> presets();

/// The K-quant of so many bits, or Q8_0. Throws if there is none.
Quantization k_quant_of(int64_t bits);

}  // namespace bitlens
