#pragma once

#include <string>
#include <vector>

#include "model/binding.h"
#include "recipes/presets.h"

namespace bitlens {

/// A preset, and overrides for some matrices.
class Recipe {
 public:
  /// Reads such as "affine_4,group=32,blocks.*.attn.v=8". Throws if it makes no sense.
  explicit Recipe(std::string_view text);

  const Preset& preset() const { return preset_; }

  /// What one part of a group gets, whether or not its rows divide into groups.
  Quantization choose(const ModelSpec& spec, const MatrixGroup& group, const RoleSpec& part) const;

  /// What a file holds a whole group in: the encoding of its first part, fitted to its rows.
  Quantization choose_for_file(const ModelSpec& spec, const MatrixGroup& group) const;

  /// Throws if a matrix is quantized already, or an override names none. Warns of those that stay
  /// unquantized for their width.
  void check(const ModelSpec& spec, std::span<const MatrixGroup> groups,
             const StoredWeights& weights) const;

  /// Replaces each matrix by a view that quantizes it as it is read.
  void apply(const ModelSpec& spec, StoredWeights& weights) const;

  /// The same for a vision tower. As their own tools do, GGUF's recipes give its blocks and its
  /// projector Q8_0, and the others leave it as it is.
  void apply_to_tower(const Inventory& inventory, StoredWeights& weights) const;

 private:
  struct Override {
    std::string pattern;
    Quantization quantization;

    bool matches(const MatrixGroup& group) const;
  };

  Quantization read_encoding(const std::string& text) const;

  Preset preset_;
  std::vector<Override> overrides_;  ///< The last that matches wins.
};

}  // namespace bitlens
