#include "families/gguf/traits.h"

#include <algorithm>

namespace bitlens {

GgufValue written_if(bool is_written, GgufValue value) {
  if (is_written) return value;
  return {};
}

GgufValue count_per_layer(const std::vector<int32_t>& counts) {
  if (std::ranges::count(counts, counts[0]) == std::ssize(counts)) return int64_t{counts[0]};
  return counts;
}

GgufValue never_written(const ModelOutline& /*model*/) { return {}; }

GgufValue sliding_layers(const ModelOutline& model) {
  std::vector<uint8_t> flags;
  flags.reserve(model.layers.size());
  for (const LayerOutline& layer : model.layers) flags.push_back(layer.slides() ? 1 : 0);
  return flags;
}

GgufValue sliding_period(const ModelOutline& model) {
  const auto first_full = std::ranges::find_if_not(model.layers, &LayerOutline::slides);
  return written_if(model.sliding->window > 0, first_full - model.layers.begin() + 1);
}

}  // namespace bitlens
