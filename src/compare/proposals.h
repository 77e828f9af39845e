#pragma once

#include "bitlens/compare.h"
#include "encodings/quantizers.h"
#include "model/binding.h"

namespace bitlens {

/// A tensor whose share of the divergence is known.
struct ProbedTensor {
  Comparison::Tensor measured;
  StoredMatrixPtr part;    ///< The first of its matrices, as the other model has it.
  StoredMatrixPtr source;  ///< The same, as the reference has it.
};

/// Spends `budget` bytes on wider encodings of `scheme`, each time where a byte gains most.
std::vector<Comparison::Override> propose_overrides(std::span<const ProbedTensor> tensors,
                                                    Scheme scheme, uint64_t budget);

/// What mixed_4_8 adds to affine_4, less a hundredth for the overrides' own text.
uint64_t default_budget(const ModelSpec& spec);

}  // namespace bitlens
