#pragma once

#include <unordered_map>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "model/spec.h"

namespace bitlens {

/// A module's tensors, still in the checkpoint. A norm's `weight` is its gain.
struct StoredModule {
  StoredMatrixPtr weight;
  std::vector<float> bias;  ///< Empty: none.
};

/// A checkpoint's tensors, by the part of a spec that each fills. The spec must outlive it.
struct StoredWeights {
  std::unordered_map<const LinearSpec*, StoredModule> linears;
  std::unordered_map<const NormSpec*, StoredModule> norms;
};

/// Matches a spec with a checkpoint, reading only biases. Throws for a tensor that is missing, of
/// the wrong shape, or left over.
StoredWeights bind_weights(const ModelSpec& spec, const Checkpoint& checkpoint);

/// The activation type when none is asked for: the embedding's if that is a half type, else f32.
DType inferred_dtype(const ModelSpec& spec, const StoredWeights& weights);

}  // namespace bitlens
