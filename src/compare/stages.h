#pragma once

// Each stage fills in its own part of a Comparison.

#include "bitlens/compare.h"
#include "generate/windows.h"

namespace bitlens {

using StageProgress = std::function<void(int64_t done, int64_t total)>;

/// The divergence, agreement, perplexities and places.
void compare_outputs(const Model& reference, const Model& other, const Tokenizer& tokenizer,
                     std::span<const Window> windows, const StageProgress& progress,
                     Comparison& result);

/// The layers, projections and heads.
void compare_activations(const Model& reference, const Model& other, std::span<const Window> sample,
                         const StageProgress& progress, Comparison& result);

/// The tensors and overrides.
void probe_tensors(const ComparedModel& reference, const ComparedModel& other,
                   std::span<const Window> sample, std::optional<uint64_t> budget,
                   const StageProgress& progress, Comparison& result);

}  // namespace bitlens
