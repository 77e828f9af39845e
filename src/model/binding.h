#pragma once

#include <unordered_map>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "model/inventory.h"

namespace bitlens {

/// A matrix, still in the checkpoint, and its bias.
struct StoredModule {
  StoredMatrixPtr weight;
  std::vector<float> bias;  ///< Empty: none.
};

/// A norm's gain or an array's values, as the kernels read them. Empty: none.
struct SmallModule {
  std::vector<float> weight;
  std::vector<float> bias;
};

/// A checkpoint's tensors, by the part of a spec that each fills. The spec must outlive it.
struct StoredWeights {
  std::unordered_map<const LinearSpec*, StoredModule> linears;
  std::unordered_map<const NormSpec*, SmallModule> norms;
  std::unordered_map<const ArraySpec*, SmallModule> arrays;
};

/// The rows of its stored module that a plane has, which are all unless that is fused.
std::vector<int64_t> rows_of_plane(const LinearSpec& linear, bool is_gguf);

/// Matches a spec with a checkpoint, reading no matrix. Throws for a tensor that is missing, of
/// the wrong shape, or left over.
StoredWeights bind_weights(const ModelSpec& spec, const Checkpoint& checkpoint);
StoredWeights bind_weights(const Inventory& inventory, const TensorRules& rules,
                           const Checkpoint& checkpoint);

/// Whether the checkpoint holds `spec.draft_head`, which many converters drop.
bool has_draft_head(const ModelSpec& spec, const Checkpoint& checkpoint);

/// The activation type when none is asked for: the embedding's if that is a half type, else f32.
DType inferred_dtype(const ModelSpec& spec, const StoredWeights& weights);

}  // namespace bitlens
