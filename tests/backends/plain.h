#pragma once

// The plain twins of the kernels: the definitions, in double, with no tiling.

#include <vector>

#include "backends/operations.h"

namespace bitlens::testing::plain {

using Values = std::vector<float>;

/// A result, and how far from it a correct kernel may be.
struct Bounded {
  std::vector<double> values;
  std::vector<double> tolerances;
};

/// `[tokens, columns]` times `[rows, columns]` transposed. `levels` is how many steps there are
/// from zero to the largest of 32 quantized activations, or 0 if they are not quantized.
Bounded product(const Values& input, const Values& weights, int64_t columns, double levels);

Values normalize(const Values& input, int64_t columns, const Values& gain, const Values& bias,
                 double epsilon, bool centre);

double activate(Nonlinearity f, double x);

/// Rows of `heads` are tokens; `table` has each one's cosines, then its sines.
Values rotate(const Values& heads, int64_t tokens, int64_t head_width, const Values& table);

struct HeadShape {
  int64_t heads;
  int64_t kv_heads;
  int64_t width;
};

/// Causal attention of every token of a sequence.
Values attend(const Values& q, const Values& k, const Values& v, HeadShape shape, double scale);

}  // namespace bitlens::testing::plain
