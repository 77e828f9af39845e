#pragma once

// The operations that depend on where a row stands in a picture.

#include "forward/runtime/step_context.h"

namespace bitlens {

/// Ops::sample_table()
Value sample_table_by_patch(StepContext& step, const LinearSpec& table,
                            const TableSampling& sampling);

/// Ops::join_squares(). Each segment keeps its share of the rows, and padding becomes zeros.
Value join_squares_by_tile(StepContext& step, const Value& x, int64_t side);

/// Puts the embeddings that segments are given in place of their rows of `x`.
void insert_given_embeddings(StepContext& step, const Tensor& x);

/// Adds what those embeddings have for the residual after `layers_done` layers, from 1 up.
void add_deep_embeddings(StepContext& step, Value& residual, int64_t layers_done);

}  // namespace bitlens
