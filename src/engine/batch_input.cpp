#include "engine/batch_input.h"

#include "base/error.h"

namespace bitlens {
namespace {

void check_layers(const BatchInput& input, const ModelSpec& spec, const Inventory& inventory) {
  const int64_t layers = spec.layer_count();
  const int64_t stop = input.stop_layer.value_or(layers);
  if (input.first_layer < 0 || stop < input.first_layer || stop > layers)
    fail("cannot run from layer {} to layer {} of {}", input.first_layer, stop, layers);
  if (input.first_layer > 0 && input.residual.empty())
    fail("starting at layer {} needs the residual there", input.first_layer);
  if (input.stop_layer && (input.output == Output::logits || input.output == Output::last_logits))
    fail("a pass that stops at layer {} has no logits", stop);
  if (spec.side_input && input.tokens.empty())
    fail("every layer of a {} model reads the tokens, so a residual needs them too", spec.family);
  for (int64_t index = input.first_layer; index < stop; ++index) {
    const std::optional<KvCacheSpec>& cache = inventory.layers[index].kv_cache;
    if (cache && cache->source_layer.value_or(index) < input.first_layer) {
      fail("cannot start at layer {}: layer {} reads the keys and values of layer {}",
           input.first_layer, index, *cache->source_layer);
    }
  }
}

}  // namespace

int64_t check_batch_input(const BatchInput& input, const ModelSpec& spec,
                          const Inventory& inventory) {
  const int64_t tokens =
      input.tokens.empty() ? std::ssize(input.residual) / spec.width() : std::ssize(input.tokens);
  if (tokens == 0) fail("there are no tokens to run");
  if (input.sequences < 1 || tokens % input.sequences != 0)
    fail("{} tokens do not make {} sequences of one length", tokens, input.sequences);
  if (!input.residual.empty() && std::ssize(input.residual) != tokens * spec.width()) {
    fail("expected a residual of {} tokens by {}, found {} values", tokens, spec.width(),
         input.residual.size());
  }
  if (!input.mask.empty() && std::ssize(input.mask) != tokens)
    fail("expected a mask of {} tokens, found {}", tokens, input.mask.size());
  if (!input.tiles.empty() && std::ssize(input.tiles) != input.sequences)
    fail("expected the tiles of {} sequences, found {}", input.sequences, input.tiles.size());
  check_layers(input, spec, inventory);
  return tokens / input.sequences;
}

}  // namespace bitlens
