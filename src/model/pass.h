#pragma once

#include <optional>

#include "model/hook_points.h"
#include "model/sequence_cache.h"
#include "model/stopwatch.h"
#include "model/weights.h"
#include "model/workspace.h"

namespace bitlens {

/// A projection's input, and the norm that is still to be applied to it, if any.
struct Input {
  Tensor tensor;
  const Norm* norm = nullptr;
};

/// Where a forward pass stands, and the moves that every kind of block makes. Norms, gates and
/// residual sums are fused into the projections beside them, and split out only where a hook needs
/// what is inside.
struct Pass {
  const Weights& weights;
  Backend& backend;
  DType dtype;
  SequenceCache cache;
  Workspace workspace;
  Hooks hooks;
  std::optional<Stopwatch> stopwatch;

  Tensor residual;
  int64_t first_position = 0;  ///< Of the residual's first row.
  int64_t hook_position = 0;   ///< Of the first row of what hooks are offered.
  int64_t layer = kNoLayer;
  /// Once the state of this layer is written, only the last `outputs` tokens need go on.
  int64_t narrowing_layer = kNoLayer;
  int64_t outputs = 0;
  bool is_long = false;  ///< For LongRoPE.
  std::vector<std::pair<const RopeSpec*, Tensor>> rotation_tables;

  /// To be called when a layer's state is written. Returns whether any token goes on.
  bool drop_finished_tokens();

  /// The rows of `tensor` whose tokens still go on.
  Tensor live_rows(const Tensor& tensor) const {
    return tensor.slice(tensor.rows - residual.rows, residual.rows);
  }

  /// `[tokens, columns]` tensors: of the activations' type, in f32, and like the residual.
  Tensor activations(Workspace::Buffer buffer, int64_t columns, size_t part = 0);
  Tensor floats(Workspace::Buffer buffer, int64_t columns, size_t part = 0);
  Tensor like_residual(Workspace::Buffer buffer, size_t part = 0);

  /// The norm of `input`, as a projection will read it.
  Input normalize(const Tensor& input, const NormSpec& spec, Point scale, Point normalized);

  /// Normalizes each run of `spec.width` elements.
  void normalize_in_place(const Tensor& tensor, const NormSpec& spec);
  void normalize_in_place(const Tensor& tensor, const std::optional<NormSpec>& spec);

  void project(const Input& input, std::initializer_list<Plane> planes,
               Finish finish = Finish::store, Nonlinearity nonlinearity = Nonlinearity::silu);

  /// For a product that must not suffer from 8-bit inputs.
  void project_finely(const Input& input, const LinearSpec& linear, const Tensor& output);

  /// residual += post_norm(linear(input)), which hooks see at `point`.
  void add_projection(const Tensor& input, const LinearSpec& linear, const NormSpec* post_norm,
                      Point point);
  void add_branch(const Tensor& branch, const NormSpec* post_norm, Point point);

  bool hooked(Point point) const { return hooks.contains({layer, point}); }

  /// Lets the hooks of `point` read and edit `tensor`. An empty `shape` means the tensor's own.
  void offer(Point point, const Tensor& tensor, std::initializer_list<int64_t> shape = {});

  void lap(std::string_view operation);
};

}  // namespace bitlens
