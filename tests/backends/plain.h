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

Values transpose(const Values& matrix, int64_t columns);

Values normalize(const Values& input, int64_t columns, const Values& gain, const Values& bias,
                 double epsilon, bool centre);

double activate(Nonlinearity f, double x);

/// f(gate) with `up`.
double activate(Nonlinearity f, double gate, double up);

/// Rows of `heads` are tokens; `table` has each one's cosines, then its sines.
Values rotate(const Values& heads, int64_t tokens, int64_t head_width, const Values& table,
              Pairing pairing);

struct HeadShape {
  int64_t heads;
  int64_t kv_heads;
  int64_t width;
};

/// Attention of every token of a sequence, causal without `last_keys`. A window or cap of 0 is
/// none.
Values attend(const Values& q, const Values& k, const Values& v, HeadShape shape, double scale,
              int64_t window, double cap, const Values& last_keys = {}, const Values& sinks = {});

/// What a q8_0 cache holds of heads of `width` elements.
Values quantize_heads(const Values& heads, int64_t width);

// Recurrences take a whole sequence, and the arrays of Convolution, Scan or LinearAttention.

Values convolve(const Values& input, const Values& kernel, const Values& bias, Nonlinearity f);

struct ScanInputs {
  Values values;
  Values steps;
  Values gate;
  Values b;
  Values c;
  Values decay;
  Values skip;
};

Values scan(const ScanInputs& in);

struct LinearAttentionInputs {
  Values queries;
  Values keys;
  Values values;
  Values decay;
  Values strength;
  Values rates;
  Values decay_bias;
  int64_t key_width;
  bool is_tiled;
  Values skip;  ///< May be empty, as may `strength`.
};

Values linear_attention(const LinearAttentionInputs& in);

/// One token's chosen experts, the best first, and their weights. `routing` gives only settings;
/// `bias` and `scales` may be empty.
std::pair<Values, Values> route(const Values& scores, int64_t active, const Routing& routing,
                                const Values& bias, const Values& scales);

}  // namespace bitlens::testing::plain
