#pragma once

// The arguments of a back end's operations. Every pointer is into the back end's own memory.

#include <cstdint>
#include <span>

#include "base/tensor.h"

namespace bitlens {

/// Weights resident on a device, in a form that only its back end knows.
class Matrix {
 public:
  Matrix(int64_t rows, int64_t columns) : rows_(rows), columns_(columns) {}
  Matrix(const Matrix&) = delete;
  Matrix& operator=(const Matrix&) = delete;
  virtual ~Matrix() = default;

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  virtual uint64_t bytes() const = 0;

 private:
  int64_t rows_;
  int64_t columns_;
};

/// x / √(mean(x²) + epsilon) · gain + bias, over each row.
struct Norm {
  const float* gain = nullptr;  ///< Null: ones.
  const float* bias = nullptr;  ///< Null: zeros.
  float epsilon = 0;
  bool centre = false;  ///< Subtract the mean first, as LayerNorm does.
  bool divides = true;  ///< If not, the divisor is 1.
};

enum class Nonlinearity : uint8_t {
  silu,
  gelu_tanh,
  gelu_erf,
  relu,
  sigmoid,
  identity,
  /// g · sigmoid(1.702 g) for g = min(x, 7). What it gates is held within ±7, and 1 is added.
  clamped_silu,
  relu_squared,
};

constexpr float kGateLimit = 7;  ///< That of Nonlinearity::clamped_silu.

/// One matrix of a projection, with its own encoding.
struct Plane {
  const Matrix* weights = nullptr;
  const float* bias = nullptr;
  Tensor output;  ///< `[tokens, weights->rows()]`
};

/// What a projection does with its products.
enum class Finish : uint8_t {
  store,       ///< Writes each plane's to its output.
  accumulate,  ///< Adds each plane's to its output, the residual.
  activate,    ///< Writes f(first), or f(first) · second, to the first plane's output.
};

/// Planes that read one input, run as one job. What is fused into it rounds to `dtype` wherever the
/// separate operations would have stored a tensor, so fusing never changes a bit.
struct Projection {
  Tensor input;                ///< `[tokens, columns]`
  const Norm* norm = nullptr;  ///< Applied to the input first.
  std::span<const Plane> planes;
  DType dtype = DType::f32;
  Finish finish = Finish::store;
  Nonlinearity nonlinearity = Nonlinearity::silu;
  /// Fast math must keep more than 8 bits of this input.
  bool needs_fine_input = false;
  /// Above 1, each head has an input of its own, `[tokens · heads, columns]`, which meets that
  /// head's rows only. Outputs are `[tokens, heads · head width]`. A plane with the rows of fewer
  /// heads serves a group of neighbouring heads with each.
  int64_t heads = 1;
  bool is_exact = false;  ///< Its input is not quantized, even under fast math.
};

/// A matrix as the product up × down. Both are f32, on the host.
struct LowRankFactors {
  int64_t rank = 0;
  std::span<const float> down;  ///< `[rank, columns]`
  std::span<const float> up;    ///< `[rows, rank]`

  int64_t rows() const { return std::ssize(up) / rank; }
  int64_t columns() const { return std::ssize(down) / rank; }
};

/// The elements of a head that share a scale in a quantized cache.
constexpr int64_t kKvGroup = 32;

/// One layer's keys and values for one sequence, arranged as its back end likes.
struct KvStore {
  std::byte* data = nullptr;
  DType dtype = DType::f32;
  int64_t heads = 0;
  int64_t head_width = 0;
  int64_t capacity = 0;  ///< Only so many of the latest positions need be kept.
  /// Above 0, no values are stored: a value is the first so many elements of its key.
  int64_t latent_width = 0;
  /// In place of `dtype`, int8 codes, with an f16 scale for each kKvGroup of a key or value.
  bool is_quantized = false;

  int64_t value_width() const { return latent_width > 0 ? latent_width : head_width; }
};

/// The arguments of Backend::append().
struct Appendage {
  Tensor keys;
  Tensor values;
  KvStore store;
  int64_t first_position = 0;
};

/// Attention of consecutive tokens of one sequence, whose keys are already in `cache`.
struct Attention {
  Tensor queries;  ///< `[tokens, heads · head_width]`
  KvStore cache;
  int64_t first_position = 0;
  float scale = 1;
  Tensor output;       ///< `[tokens, heads · cache.value_width()]`
  int64_t window = 0;  ///< A token sees so many keys up to and with its own. 0: all.
  float cap = 0;       ///< Scaled scores become cap · tanh(score / cap). 0: they stay.
  /// `[keys()]`: 0 for padding, which no token sees. Null: there is none. A token that sees no key
  /// gets zeros.
  const float* key_mask = nullptr;
  /// `[tokens]`: the last key that each token sees, from its own up to keys() − 1, and never before
  /// that of the token before it. Null: its own, which is causal attention.
  const float* last_keys = nullptr;
  /// `[heads]`: a score that joins each head's softmax, and has no value. Null: there is none.
  const float* sinks = nullptr;

  int64_t heads() const { return queries.columns / cache.head_width; }
  int64_t keys() const { return first_position + queries.rows; }
  int64_t first_key_of(int64_t token) const {
    const int64_t seen = first_position + token + 1;
    return window > 0 && seen > window ? seen - window : 0;
  }
};

/// Which elements of a head RoPE turns together.
enum class Pairing : uint8_t {
  halves,    ///< i and i + pairs
  adjacent,  ///< 2i and 2i + 1
};

enum class Gating : uint8_t { softmax, sigmoid };

/// Picks each token's experts: those with the highest scores, the best first. Logits break ties.
/// All tensors are f32.
struct Routing {
  Tensor logits;  ///< `[tokens, experts]`
  Tensor scores;  ///< `[tokens, experts]`: the logits after `gating`.
  Gating gating = Gating::softmax;
  bool renormalizes = false;             ///< The chosen weights are made to sum to 1.
  const float* expert_scales = nullptr;  ///< `[experts]`: factors on the final weights. Null: ones.
  Tensor chosen;                         ///< `[tokens, active]`: the experts' numbers.
  Tensor weights;                        ///< `[tokens, active]`
  const float* selection_bias = nullptr;  ///< `[experts]`: added to the scores only to rank them.
  /// The experts form so many groups, each as good as its two best together, and only the experts
  /// of the best `active_groups` compete.
  int64_t groups = 1;
  int64_t active_groups = 1;
  float sum_epsilon = 0;  ///< Added to the sum that renormalizes.
  float factor = 1;       ///< Multiplies every final weight.

  /// Whether it only takes the highest scores, and perhaps renormalizes them.
  bool is_plain() const {
    return selection_bias == nullptr && groups == 1 && sum_epsilon == 0 && factor == 1;
  }
};

/// down(f(gate(x)) · up(x)), or down(f(up(x))) without a gate.
struct Expert {
  const Matrix* gate = nullptr;
  const Matrix* up = nullptr;
  const Matrix* down = nullptr;
  const float* gate_bias = nullptr;  ///< Null: zeros. Either all three have a bias, or none.
  const float* up_bias = nullptr;
  const float* down_bias = nullptr;

  const float* bias_of(const Matrix* Expert::*role) const {
    if (role == &Expert::gate) return gate_bias;
    return role == &Expert::up ? up_bias : down_bias;
  }
};

/// For each token, the sum of its chosen experts' outputs by their weights, in f32.
struct Mixture {
  Tensor input;
  const Norm* norm = nullptr;  ///< Applied to the input first.
  std::span<const Expert> experts;
  Tensor chosen;             ///< f32 `[tokens, active]`: the experts' numbers.
  Tensor weights;            ///< f32 `[tokens, active]`
  DType dtype = DType::f32;  ///< Of the activations within an expert.
  Nonlinearity nonlinearity = Nonlinearity::silu;
  Tensor output;
  /// `[tokens · active, expert width]`, of `dtype`. Its rows are sorted by expert, then by the rank
  /// that the token gave the expert, then by token.
  Tensor hidden;
};

/// A causal convolution of each channel, then a nonlinearity, in place.
struct Convolution {
  Tensor values;  ///< `[tokens, channels]`
  int64_t taps = 0;
  const float* kernel = nullptr;  ///< `[taps, channels]`, the oldest tap first.
  const float* bias = nullptr;    ///< Null: zeros.
  float* history = nullptr;       ///< `[taps, channels]`: the latest inputs. Updated.
  Nonlinearity nonlinearity = Nonlinearity::silu;
};

/// A selective scan. For each token in turn, with Δ = softplus(steps):
///   state = exp(Δ · decay) · state + Δ · values · b
///   values = (Σ state · c + skip · values) · SiLU(gate)
struct Scan {
  Tensor values;                 ///< `[tokens, channels]`
  Tensor steps;                  ///< `[tokens, channels]`
  Tensor gate;                   ///< `[tokens, channels]`
  Tensor b;                      ///< f32 `[tokens, states]`
  Tensor c;                      ///< f32 `[tokens, states]`
  const float* decay = nullptr;  ///< `[states, channels]`
  const float* skip = nullptr;   ///< `[channels]`
  float* state = nullptr;        ///< `[states, channels]`. Updated.
};

/// Gated linear attention. Each value head has a state S, `[key_width, value width]`. For each
/// token in turn, with Δ = softplus(decay + decay_bias) and α = exp(rate · Δ):
///   S = α · S + k · changeᵀ
///   output = Sᵀq + skip · v
/// By the delta rule, change = sigmoid(strength) · (v − α · Sᵀk). Without `strength`, it is Δ · v.
struct LinearAttention {
  Tensor queries;   ///< f32 `[tokens, key heads · key_width]`
  Tensor keys;      ///< f32 `[tokens, key heads · key_width]`
  Tensor values;    ///< `[tokens, heads · value width]`
  Tensor decay;     ///< f32 `[tokens, heads]`
  Tensor strength;  ///< f32 `[tokens, heads]`, or empty.
  Tensor output;    ///< Shaped like `values`.
  int64_t key_width = 0;
  /// Value heads take the key heads in rotation, and not in runs of neighbours.
  bool is_tiled = false;
  const float* rates = nullptr;       ///< `[heads]`, none above 0.
  const float* decay_bias = nullptr;  ///< `[heads]`
  float* state = nullptr;             ///< `[heads · key_width, value width]`. Updated.
  const float* skip = nullptr;        ///< `[heads]`. Null: zeros.
};

}  // namespace bitlens
