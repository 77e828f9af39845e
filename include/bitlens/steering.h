#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <vector>

#include "bitlens/inspect.h"
#include "bitlens/modules.h"

namespace bitlens {

/// Vectors that are added to the residual of every token.
struct Steering {
  /// By the number of layers that come before: n + 1 is the output of layer n, and 0 the embedding.
  std::map<int64_t, std::vector<float>> directions;
  /// Layers and their attention heads, whose `hook_z` is set to zero.
  std::set<std::pair<int64_t, int64_t>> silenced_heads;

  /// Reads a GGUF or safetensors file. A tensor named "direction.N", as in llama.cpp's control
  /// vectors, or "blocks.N.hook_resid_post", is added to the output of layer N, and one named
  /// "blocks.N.hook_resid_pre" to its input.
  static Steering load(const std::filesystem::path& file);

  /// Adds `scale` times another's vectors to these, and silences its heads too.
  void add(const Steering& other, float scale = 1);

  /// Throws unless the vectors are finite and fit a model of this shape.
  void check(const ModelShape& shape) const;

  /// Throws unless the model has the silenced heads.
  void check_heads(const ModelTraits& traits) const;

  bool operator==(const Steering&) const = default;
};

}  // namespace bitlens
