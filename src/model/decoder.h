#pragma once

#include <optional>
#include <span>

#include "model/hook_points.h"
#include "model/kv_cache.h"
#include "model/stopwatch.h"
#include "model/weights.h"
#include "model/workspace.h"

namespace bitlens {

/// The one forward pass, for one sequence. Norms, gates and residual sums are fused into the
/// projections beside them, and split out only where a hook needs what is inside.
class Decoder {
 public:
  struct Options {
    DType dtype;
    DType kv_dtype;
    int64_t context;
  };

  Decoder(const ModelSpec& spec, const Weights& weights, Backend& backend, const Options& options);

  /// Runs the layers over `tokens`, which stand at `first_position` on. Afterwards logits() can be
  /// had for the last `outputs` of them.
  void step(std::span<const Token> tokens, int64_t first_position, int64_t outputs);

  /// Writes `[count, vocabulary]` logits, for the last step's tokens from `first_position` on.
  void logits(int64_t first_position, int64_t count, float* values);

  /// Whether a hook reads the final norm or the logits, and so needs them for every token.
  bool hooks_watch_logits() const;

  Hooks hooks;
  std::optional<Stopwatch> stopwatch;

 private:
  /// A projection's input, and the norm that is still to be applied to it, if any.
  struct Input {
    Tensor tensor;
    const Norm* norm = nullptr;
  };

  void embed(std::span<const Token> tokens);
  Tensor attention_inputs(const LayerSpec& layer);
  void attention(const AttentionSpec& spec, const Tensor& queries);
  void mlp(const LayerSpec& layer);

  Input normalize(const Tensor& input, const NormSpec& spec, Point scale, Point normalized);
  void normalize_heads(const Tensor& heads, const std::optional<NormSpec>& spec);
  Tensor rotations(size_t rope);
  void project(const Input& input, std::initializer_list<Plane> planes,
               Finish finish = Finish::store, Nonlinearity nonlinearity = Nonlinearity::silu);
  void add_to_residual(const Tensor& input, const LinearSpec& linear, Point branch);

  /// A `[tokens, columns]` tensor of the activations' type.
  Tensor activations(Workspace::Buffer buffer, int64_t columns);
  bool hooked(Point point) const { return hooks.contains({layer_, point}); }
  /// Lets the hooks of `point` read and edit `tensor`. An empty `shape` means the tensor's own.
  void offer(Point point, const Tensor& tensor, std::initializer_list<int64_t> shape = {});
  void lap(std::string_view operation);

  const ModelSpec& spec_;
  const Weights& weights_;
  Backend& backend_;
  DType dtype_;
  KvCache cache_;
  Workspace workspace_;

  // Where the pass stands.
  Tensor residual_;
  int64_t first_position_ = 0;  ///< Of the residual's first row.
  int64_t hook_position_ = 0;   ///< Of the first row of what hooks are offered.
  int64_t layer_ = kNoLayer;
  std::optional<size_t> tabulated_rope_;
};

}  // namespace bitlens
