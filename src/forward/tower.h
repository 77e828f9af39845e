#pragma once

// A vision tower: an embedding of patches, a stack of the decoder's blocks, and a projector.

#include <map>

#include "forward/ops.h"
#include "model/inventory.h"

namespace bitlens {

/// output_norm(product_norm(projection(input_norm(pixels))) + positions)
struct PatchEmbedding {
  std::optional<NormSpec> input_norm;
  LinearSpec projection;
  /// A video model's kernel for the second of two frames, where that is stored apart. A picture
  /// stands for both frames.
  std::optional<LinearSpec> second_frame;
  std::optional<NormSpec> product_norm;
  LinearSpec positions;
  TableSampling sampling;
  std::optional<NormSpec> output_norm;
};

/// (x − bias) · scale, for each channel.
struct Standardization {
  ArraySpec bias;
  ArraySpec scale;
};

/// Makes a token of each square of patches: second(GELU(first(norm(square)))).
struct ProjectorSpec {
  int64_t side = 1;
  bool averages =
      false;  ///< A square is `factor` times its patches' mean. Otherwise it joins them.
  float factor = 1;
  std::optional<Standardization> standardization;
  std::optional<NormSpec> norm;
  LinearSpec first;
  std::optional<LinearSpec> second;  ///< Absent: so is the GELU.

  int64_t output_width() const { return second ? second->rows : first.rows; }
};

struct TowerSpec : TensorRules {
  PatchEmbedding embedding;
  /// The residuals of released towers reach tens of thousands.
  StackSpec stack{.residual_exceeds_f16 = true};
  std::optional<NormSpec> final_norm;
  ProjectorSpec projector;
  /// DeepStack: further projectors, by the layer whose output each reads.
  std::map<int64_t, ProjectorSpec> deep_projectors;
};

Inventory take_inventory(const TowerSpec& spec);

/// From `[patches, pixel values]`, the `[tokens, the decoder's width]` that stand for a tile: its
/// embeddings, and then what each deep projector adds after one more of the decoder's layers.
std::vector<Value> run_tower(Ops& ops, const TowerSpec& spec, Value pixels);

}  // namespace bitlens
