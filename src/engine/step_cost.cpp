#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "engine/model_state.h"

namespace bitlens {
namespace {

/// Of one key or value.
int64_t cached_bytes(int64_t width, const ModelInfo& info) {
  if (info.kv_quantization == KvQuantization::none) return width * size_of(info.kv_dtype);
  return width + divide_up(width, kKvGroup) * size_of(DType::f16);
}

/// For the last `queries` tokens of a sequence of `length`.
StepCost attention_cost(const KvCacheSpec& spec, int64_t queries, int64_t length,
                        const ModelInfo& info) {
  const int64_t window = spec.window > 0 ? spec.window : length;
  int64_t keys = 0;
  for (int64_t seen = length - queries + 1; seen <= length; ++seen) keys += std::min(seen, window);
  const int64_t positions_read = std::min(length, window + queries - 1);
  const int64_t head_bytes = (spec.latent_width > 0 ? 1 : 2) * cached_bytes(spec.head_width, info);
  return {static_cast<double>(keys * spec.heads * (spec.head_width + spec.value_width())),
          static_cast<double>(positions_read * spec.kv_heads * head_bytes)};
}

}  // namespace

StepCost Model::step_cost(int64_t tokens, int64_t depth) const {
  const ModelSpec& spec = state_->spec;
  StepCost cost;
  const auto add_product = [&](const LinearSpec& linear, int64_t inputs, double share) {
    const double chance_of_use = 1 - std::pow(1 - share, static_cast<double>(inputs));
    cost.multiply_adds += share * static_cast<double>(inputs * linear.rows * linear.columns);
    cost.bytes += chance_of_use * static_cast<double>(state_->weights.matrix(linear).bytes());
  };

  // Once the last state is written, only the last token goes on.
  const Inventory& inventory = state_->inventory();
  for (const ProjectionSpec& projection : inventory.projections) {
    if (projection.planes[0].role == "head") continue;
    for (const RoleSpec& plane : projection.planes)
      add_product(*plane.linear, projection.feeds_state ? tokens : 1, projection.share);
  }
  add_product(spec.head ? *spec.head : spec.embedding, 1, 1);

  for (int64_t layer = 0; layer < spec.layer_count(); ++layer) {
    const std::optional<KvCacheSpec>& cache = inventory.layers[layer].kv_cache;
    if (!cache) continue;
    const StepCost attention = attention_cost(
        *cache, layer < inventory.last_state.layer ? tokens : 1, depth + tokens, state_->info);
    cost.multiply_adds += attention.multiply_adds;
    cost.bytes += attention.bytes;
  }
  return cost;
}

}  // namespace bitlens
