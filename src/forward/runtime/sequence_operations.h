#pragma once

// The operations in which a step's rows part by sequence, because each has a state of its own.

#include "forward/runtime/step_context.h"

namespace bitlens {

/// The tensors of one layer's attention. `keys` and `values` have a row for every token of the
/// step, or no data in a layer that reads another's; the others have the live rows.
struct AttentionTensors {
  Tensor queries;
  Tensor keys;
  Tensor values;
  Tensor output;
};

/// Adds each segment's keys and values to its KV cache, and attends over that.
void attend_by_sequence(StepContext& step, const AttentionTensors& tensors,
                        const AttentionSettings& settings, const AttentionPoints& points);

/// Convolves `x` in place, with each sequence's state named `id`.
void convolve_by_sequence(StepContext& step, const Tensor& x, const ArraySpec& kernel,
                          Nonlinearity f, const StateId& id);

/// Runs `scan`, which has all the step's rows, with each sequence's state named `id`.
void scan_by_sequence(StepContext& step, const Scan& scan, const StateId& id);

/// Runs `job`, which has all the step's rows, with each sequence's state named `id`. The output of
/// padding is zeros.
void linear_attention_by_sequence(StepContext& step, const LinearAttention& job, const StateId& id);

}  // namespace bitlens
