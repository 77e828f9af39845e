#include "runtime/model_state.h"

namespace bitlens {

StepCost Model::step_cost(int64_t tokens, int64_t depth) const {
  const ModelSpec& spec = state_->spec;
  StepCost cost{.bytes =
                    static_cast<double>(state_->info.cache_bytes_per_token * (depth + tokens))};
  const auto add_product = [&](const LinearSpec& linear, int64_t inputs) {
    cost.multiply_adds += static_cast<double>(inputs * linear.rows * linear.columns);
    cost.bytes += static_cast<double>(state_->weights->matrix(linear).bytes());
  };
  for (const LayerSpec& layer : spec.layers) {
    const AttentionSpec& attention = layer.attention;
    for (const LinearSpec* plane : {&attention.q, &attention.k, &attention.v})
      add_product(*plane, tokens);

    // Past the last layer's cache, only the last token goes on.
    const int64_t going_on = &layer == &spec.layers.back() ? 1 : tokens;
    const int64_t twice_mean_keys = 2 * (depth + tokens) - going_on + 1;  // Scores, then values.
    cost.multiply_adds += static_cast<double>(going_on * twice_mean_keys * attention.q.rows);
    for (const LinearSpec* plane : {&attention.o, &layer.mlp.up, &layer.mlp.down})
      add_product(*plane, going_on);
    if (layer.mlp.gate) add_product(*layer.mlp.gate, going_on);
  }
  add_product(spec.head ? *spec.head : spec.embedding, 1);
  return cost;
}

}  // namespace bitlens
