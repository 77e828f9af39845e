#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bitlens/model.h"

namespace bitlens {

/// What LoRA adds to a matrix: scale · up × down.
struct LowRankUpdate {
  int64_t rank = 0;
  float scale = 1;
  std::vector<float> down;  ///< `[rank, columns]`: PEFT's A.
  std::vector<float> up;    ///< `[rows, rank]`: PEFT's B.
};

/// By AdapterTarget::name.
using AdapterWeights = std::map<std::string, LowRankUpdate>;

/// A matrix that an adapter can update, as transformers holds it.
struct AdapterTarget {
  std::string name;  ///< Without wrappers, such as "layers.3.self_attn.q_proj".
  int64_t rows = 0;
  int64_t columns = 0;
  /// Those of Model::modules() that it holds, with their rows of it. Empty rows: all.
  std::map<std::string, std::vector<int64_t>> modules;
};

std::vector<AdapterTarget> adapter_targets(const Model& model);

/// Reads a folder that PEFT or mlx-lm wrote, or a GGUF adapter. Throws for a tensor that fits no
/// target, and for a setting that is not plain LoRA.
AdapterWeights read_adapter(const Model& model, const std::filesystem::path& path);

struct ResidentAdapter;

/// An adapter on a model's device, which is applied unmerged. Copies share it.
class Adapter {
 public:
  /// None: the base model.
  Adapter() = default;

  /// Throws unless the weights fit the model.
  Adapter(Model model, const AdapterWeights& weights);

  static Adapter load(const Model& model, const std::filesystem::path& path) {
    return {model, read_adapter(model, path)};
  }

 private:
  friend std::shared_ptr<const ResidentAdapter> resident_part(const std::optional<Adapter>& adapter,
                                                              const Model& model);

  std::optional<Model> model_;
  std::shared_ptr<const ResidentAdapter> resident_;
};

}  // namespace bitlens
