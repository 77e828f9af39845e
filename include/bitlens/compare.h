#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bitlens/model.h"
#include "bitlens/perplexity.h"

namespace bitlens {

/// A checkpoint, and how to run it.
struct ComparedModel {
  std::filesystem::path path;
  LoadOptions options;
};

struct CompareOptions {
  /// Tokens per window, as for perplexity().
  int64_t window = 0;
  /// How many tokens, from all over the text, the errors inside the model are measured on.
  int64_t sample = 512;
  /// Whether to measure each quantized tensor's own share, at half a pass over the sample for each.
  bool probes_tensors = true;
  /// The bytes that the overrides may add. Unset: what mixed_4_8 adds to affine_4.
  std::optional<uint64_t> budget;
  std::function<void(std::string_view stage, int64_t done, int64_t total)> on_progress;
};

/// How the other model differs from the reference. A divergence is KL(reference ‖ other), in nats a
/// token. An error is the norm of a difference over that of the reference's activation, leaving out
/// each window's first token, which dwarfs the rest in many models. Every list has the worst first.
struct Comparison {
  struct Place {
    std::string context;  ///< The text that leads up to it.
    std::string reference_choice;
    std::string other_choice;
    double divergence = 0;
  };

  /// What each model gives to the two choices of a place.
  struct Odds {
    double reference_for_own = 0;
    double reference_for_other = 0;
    double other_for_own = 0;
    double other_for_reference = 0;
  };

  struct Layer {
    int64_t layer = 0;
    double own_error = 0;  ///< Of what it adds to the residual, given the reference's input.
    double accumulated_error = 0;  ///< Of the residual after it, given nothing.
  };

  /// Its error is that of its output, given the reference's input.
  struct Projection {
    std::string name;  ///< As in Model::modules(), or that of an MLP of experts.
    std::optional<int64_t> layer;
    std::string role;  ///< The name within its layer.
    double error = 0;
  };

  /// Its errors are those of its activations, given the reference's input to its layer. `k` and
  /// `v` are NaN if the layer forms no keys and values of its own.
  struct Head {
    int64_t layer = 0;
    int64_t head = 0;
    double q = 0;
    double k = 0;
    double v = 0;
    double z = 0;
  };

  struct Tensor {
    std::string name;
    std::string encoding;
    uint64_t bytes = 0;
    double divergence = 0;  ///< Of the reference with this tensor alone replaced, in exact f32.
  };

  /// "`name`=`encoding`" is an override of a recipe.
  struct Override {
    std::string name;
    std::string encoding;
    uint64_t extra_bytes = 0;
    double gain = 0;  ///< In divergence, if each further bit quarters it.
  };

  double divergence = 0;
  double divergence_standard_error = 0;
  double divergence_99th_percentile = 0;
  double top_agreement = 0;  ///< The share of tokens for which the likeliest is the same.
  Perplexity reference;
  Perplexity other;
  std::vector<Place> places;  ///< The ten where they differ most, but for windows' starts.

  int64_t sample_tokens = 0;
  std::vector<Layer> layers;
  std::vector<Projection> projections;
  std::vector<Head> heads;
  std::vector<Tensor> tensors;
  std::vector<Override> overrides;
  uint64_t budget = 0;
  std::vector<std::string> roles;  ///< Those of the layers' projections, in the order of a pass.
  std::vector<Odds> odds;          ///< For each of `places`.
  uint64_t reference_bytes = 0;    ///< Of its resident weights.
  uint64_t other_bytes = 0;
};

/// Runs two checkpoints of one model over `text`. Throws if their shapes or tokenizers differ.
Comparison compare(const ComparedModel& reference, const ComparedModel& other,
                   std::string_view text, const CompareOptions& options = {});

}  // namespace bitlens
