#pragma once

#include <array>
#include <functional>
#include <span>
#include <string_view>

#include "model/block.h"

namespace bitlens {

/// The type in which a result is held.
enum class Precision : uint8_t {
  activation,  ///< The model's dtype.
  residual,    ///< That of the residual, for what will be added to it.
  f32,
  fine,  ///< f32, and a product under fast math keeps more than 8 bits of its input.
};

/// One matrix of a projection, and the form of its result.
struct Target {
  Target(const LinearSpec& matrix, Precision held_as = Precision::activation, int64_t width = 0)
      : linear(&matrix), precision(held_as), head_width(width) {}

  /// The shape of the result for the input `x`, with no storage.
  Value shape_for(const Value& x) const {
    if (head_width == 0) return {nullptr, linear->rows};
    return {nullptr, head_width, x.heads > 0 ? x.heads : linear->rows / head_width};
  }

  const LinearSpec* linear;
  Precision precision;
  int64_t head_width;  ///< Above 0, the result has an axis for heads of this width.
};

/// What picks a table's row for each token.
enum class Lookup : uint8_t {
  input,     ///< Its id, unless the caller gave an embedding for it.
  id,        ///< Its id, always.
  position,  ///< Its position. Padding gets zeros.
  type,      ///< 0, or 1 in the second text of a pair.
};

struct AttentionSettings {
  float scale = 1;
  float cap = 0;                     ///< Scores become cap · tanh(score / cap). 0: they stay.
  int64_t window = 0;                ///< A token sees so many keys up to and with its own. 0: all.
  const ArraySpec* sinks = nullptr;  ///< A score for each head that joins its softmax. Null: none.
  bool is_always_causal = false;     ///< Even where the step lets tokens see ahead.
};

/// How a table of learned positions is read for a patch: as a weighted sum of some of its rows.
struct TableSampling {
  struct Tap {
    int64_t row;
    float weight = 1;
  };

  int64_t taps = 1;
  std::function<Tap(const GridCell& patch, const GridSize& grid, int64_t index)> tap;
};

/// How each token's experts are picked: see Routing in backends/operations.h.
struct RoutingSpec {
  int64_t active = 0;
  Gating gating = Gating::softmax;
  bool renormalizes = false;
  std::optional<ArraySpec> scales;
  std::optional<ArraySpec> selection_bias;
  int64_t groups = 1;
  int64_t active_groups = 1;
  float sum_epsilon = 0;
  float factor = 1;
};

/// Each token's experts, the best first: `[tokens, active]` numbers and weights.
struct Choice {
  Value experts;
  Value weights;
};

/// The operands of a selective scan: see Scan in backends/operations.h.
struct ScanInputs {
  Value x;
  Value steps;
  Value gate;
  Value b;  ///< Of Precision::f32.
  Value c;  ///< Of Precision::f32.
};

/// The operands of gated linear attention: see LinearAttention in backends/operations.h. All but
/// `v` are of Precision::f32.
struct LinearAttentionInputs {
  Value q;
  Value k;
  Value v;
  Value decay;
  Value strength;  ///< Empty: values are added, with no delta rule.
  const ArraySpec& rates;
  const ArraySpec& decay_bias;
  bool is_tiled = false;
  const ArraySpec* skip = nullptr;
};

/// The operations that blocks are written over. Each returns a new value, and changes none.
///
/// An implementation knows the step's tokens, their positions and their sequences' state. It may
/// fuse operations, and reuse the memory of an operand that it is given the only copy of.
class Ops {
 public:
  virtual ~Ops() = default;

  // Hooks.

  /// Lets the hooks of `point` read `x`, and replaces it by what they leave.
  virtual void hook(const HookPoint& point, Value& x) = 0;

  /// For work that only a hook could see the use of.
  virtual bool is_hooked(const HookPoint& point) const = 0;
  virtual const HookOptions& options() const = 0;

  bool is_any_hooked(const NormPoints& points) const {
    return is_hooked(points.scale) || is_hooked(points.normalized) || is_hooked(points.output);
  }

  // Weights.

  /// factor · a row of `table` for each token.
  virtual Value embed(const LinearSpec& table, Lookup lookup, float factor,
                      Precision precision) = 0;

  /// x · Wᵀ + bias for each target. If x has heads, each meets only that head's rows.
  void project_all(const Value& x, std::span<const Target> targets, std::span<Value> results);

  template <size_t kCount>
  std::array<Value, kCount> project(const Value& x, const Target (&targets)[kCount]) {
    std::array<Value, kCount> results;
    project_all(x, targets, results);
    return results;
  }

  Value project(const Value& x, const LinearSpec& linear,
                Precision precision = Precision::activation) {
    const Target target(linear, precision);
    Value result;
    project_all(x, {&target, 1}, {&result, 1});
    return result;
  }

  /// x · W, where each head of x meets only that head's rows.
  virtual Value project_transposed(const Value& x, const LinearSpec& linear) = 0;

  /// The projection of all of x's heads together, for the residual. Hooks of `shares` see what
  /// each head adds.
  Value merge_heads(const Value& x, const LinearSpec& linear, const HookPoint& shares);

  /// Normalizes each run of `norm.width` elements. If there are several, hooks see an axis for
  /// them.
  Value normalize(Value x, const NormSpec& norm, const NormPoints& points = {},
                  Precision precision = Precision::activation) {
    return normalize_as(std::move(x), norm, points, precision);
  }

  /// The one number of an array.
  virtual float scalar(const ArraySpec& array) = 0;

  /// An array of depth 1, for each token of `like`, of Precision::f32.
  virtual Value spread(const ArraySpec& array, const Value& like) = 0;

  // Elements. A result has the type of the first operand.

  virtual Value add(Value sum, const Value& addend) = 0;

  /// cap · tanh(factor · x / cap), or with a cap of 0, factor · x.
  virtual Value soft_cap(Value x, float factor, float cap) = 0;
  Value scale(Value x, float factor) { return soft_cap(std::move(x), factor, 0); }

  virtual Value clamp(Value x, float low, float high) = 0;

  /// Multiplies each token of x by its own factor, of Precision::f32 and of width 1.
  virtual Value scale_tokens(Value x, const Value& factors) = 0;

  /// f(x), times `up` unless that is empty.
  virtual Value activate(Nonlinearity f, Value x, const Value& up) = 0;

  /// `count` of each token's elements, from `first` on.
  virtual Value slice(const Value& x, int64_t first, int64_t count, Precision precision) = 0;

  /// Each head of `front`, followed by that of `back`.
  virtual Value join(const Value& front, const Value& back) = 0;

  /// x, or each of its heads, repeated to make `heads` heads.
  virtual Value repeat_heads(const Value& x, int64_t heads, Precision precision) = 0;

  // Along the sequence.

  /// f(position) for each token, of Precision::f32 and of width 1.
  virtual Value of_positions(const std::function<float(int64_t)>& f) = 0;

  /// RoPE on each head.
  virtual Value rotate(Value x, const RopeSpec& rope) = 0;

  /// softmax(q · kᵀ) · v for each head, over the layer's KV cache, to which `k` and `v` are added
  /// first. They are empty in a layer that reads another's, and `v` is with a latent cache.
  virtual Value attend(const Value& q, const Value& k, const Value& v,
                       const AttentionSettings& settings, const AttentionPoints& points) = 0;

  /// f of a causal convolution of each channel. `state` names its history, which has `kernel.depth`
  /// rows and `kernel.channels` columns.
  virtual Value convolve(Value x, const ArraySpec& kernel, Nonlinearity f,
                         std::string_view state) = 0;

  /// `state` names the scan's state, which has `decay.depth` rows and `decay.channels` columns.
  virtual Value scan(ScanInputs inputs, const ArraySpec& decay, const ArraySpec& skip,
                     std::string_view state) = 0;

  /// `state` names its state, `[value heads · key width, value width]`.
  virtual Value linear_attention(const LinearAttentionInputs& inputs, std::string_view state) = 0;

  // Across a picture, whose patches are the step's tokens. Results are of Precision::f32.

  virtual Value sample_table(const LinearSpec& table, const TableSampling& sampling) = 0;

  /// A token for each square of `side` by `side` patches, which it holds by rows.
  virtual Value join_squares(const Value& x, int64_t side) = 0;

  // Experts.

  virtual Value score_experts(const Value& logits, Gating gating) = 0;
  virtual Choice choose_experts(const Value& logits, const Value& scores,
                                const RoutingSpec& routing) = 0;

  /// The weighted sum of the chosen experts' outputs, for the residual.
  virtual Value mix_experts(const Value& x, const std::vector<ExpertSpec>& experts, Nonlinearity f,
                            const Choice& choice, const ExpertPoints& points) = 0;

  // For the stack and the decoder, and not for blocks.

  /// Says whose hooks and state the next operations mean: a layer's, or with kNoLayer, nobody's.
  virtual void enter_layer(int64_t layer) = 0;

  /// Zeroes the heads of attention's output that each sequence's steering silences in this layer.
  virtual Value silence_heads(Value z) { return z; }

  /// Adds each sequence's steering vector for the residual after `layers_done` layers, and what
  /// its pictures have for that place.
  virtual Value steer(Value residual, int64_t layers_done) = 0;

  /// The f32 logits, before any scale or cap.
  virtual Value unembed(const Value& x, const LinearSpec& head) = 0;

 private:
  /// project_all() and merge_heads(), without the limits that a matrix may have.
  virtual void multiply(const Value& x, std::span<const Target> targets,
                        std::span<Value> results) = 0;
  virtual Value multiply_heads(const Value& x, const LinearSpec& linear,
                               const HookPoint& shares) = 0;

  Value within(Value x, const std::optional<LimitsSpec>& limits);

  virtual Value normalize_as(Value x, const NormSpec& norm, const NormPoints& points,
                             Precision precision) = 0;
};

}  // namespace bitlens
