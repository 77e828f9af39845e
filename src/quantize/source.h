#pragma once

#include "families/towers/vision_spec.h"
#include "model/tensor_pool.h"
#include "recipes/recipes.h"

namespace bitlens {

/// An unquantized checkpoint, and the recipe that it is to get.
struct Source {
  /// A tensor that is no matrix: a norm's gain, a bias, or an array.
  struct Small {
    ModuleName name;
    std::string_view suffix;  ///< ".weight" or ".bias"
    const StoredTensor& tensor;
    const NormSpec* norm = nullptr;    ///< If it is a gain.
    const ArraySpec* array = nullptr;  ///< If it is an array's values.
  };

  /// Throws unless the recipe can be applied to it.
  Source(const std::filesystem::path& model, std::string_view recipe_text);
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  bool is_gguf() const { return checkpoint.naming == Checkpoint::Naming::gguf; }

  Quantization quantization_of(const MatrixGroup& group) const;

  /// `[out, in]`, with one part below another, as GGUF has a group.
  StoredMatrixPtr stacked(const MatrixGroup& group) const;

  /// `[out, in]`, with the rows of a fused module in the order that transformers has them.
  StoredMatrixPtr as_in_transformers(const MatrixGroup& group) const;

  /// Those of norms and arrays.
  std::vector<Small> small_tensors() const;

  Recipe recipe;
  Checkpoint checkpoint;
  ModelSpec spec;
  StoredWeights weights;
  TensorPool pool;
  std::vector<MatrixGroup> groups;
  Checkpoint tower_checkpoint;
  std::optional<VisionSpec> vision;  ///< Of safetensors whose tower is of a known kind.
};

}  // namespace bitlens
