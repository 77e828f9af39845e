#include "engine/batch_input.h"

#include "base/error.h"

namespace bitlens {
namespace {

void check_layers(const BatchInput& input, const ModelSpec& spec) {
  const int64_t layers = std::ssize(spec.layers);
  const int64_t stop = input.stop_layer.value_or(layers);
  if (input.first_layer < 0 || stop < input.first_layer || stop > layers)
    fail("cannot run from layer {} to layer {} of {}", input.first_layer, stop, layers);
  if (input.first_layer > 0 && input.residual.empty())
    fail("starting at layer {} needs the residual there", input.first_layer);
  if (input.stop_layer && (input.output == Output::logits || input.output == Output::last_logits))
    fail("a pass that stops at layer {} has no logits", stop);
  if (spec.layer_inputs && input.tokens.empty())
    fail("every layer of a {} model reads the tokens, so a residual needs them too", spec.family);
  for (int64_t index = input.first_layer; index < stop; ++index) {
    const LayerSpec& layer = spec.layers[index];
    if (!layer.has_state() && layer.attention->source_layer < input.first_layer) {
      fail("cannot start at layer {}: layer {} reads the keys and values of layer {}",
           input.first_layer, index, layer.attention->source_layer);
    }
  }
}

}  // namespace

int64_t check_batch_input(const BatchInput& input, const ModelSpec& spec) {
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
  check_layers(input, spec);
  return tokens / input.sequences;
}

PassAdjustments load_adjustments(const Adjustments& adjustments, const ModuleIndex& modules,
                                 Backend& backend) {
  if (adjustments.centre_writes &&
      modules.find("ln_final").info.kind != ModuleInfo::Kind::layer_norm)
    fail("centring the residual would change this model's results: its norms do not centre");
  PassAdjustments loaded{adjustments.centre_writes, adjustments.centre_logits,
                         adjustments.fold_norms};
  std::vector<float> all;
  for (const auto& [name, bias] : adjustments.biases)
    all.insert(all.end(), bias.begin(), bias.end());
  if (adjustments.biases.empty()) return loaded;

  loaded.memory = backend.allocate(all.size() * sizeof(float));
  const auto* next = reinterpret_cast<const float*>(loaded.memory.get());
  for (const auto& [name, bias] : adjustments.biases) {
    const Module& module = modules.find(name);
    if (module.linear == nullptr || name.ends_with("embed") || name.find(".experts.") != name.npos)
      fail("the bias of {} cannot be replaced", name);
    if (std::ssize(bias) != module.info.rows)
      fail("expected a bias of {} values for {}, found {}", module.info.rows, name, bias.size());
    loaded.biases[module.linear] = next;
    next += bias.size();
  }
  backend.write(all.data(), {loaded.memory.get(), DType::f32, 1, std::ssize(all)});
  return loaded;
}

}  // namespace bitlens
