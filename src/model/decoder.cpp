#include "model/decoder.h"

#include <numeric>

#include "model/blocks.h"
#include "model/rotations.h"

namespace bitlens {

Decoder::Decoder(const ModelSpec& spec, const Weights& weights, Backend& backend, DType dtype,
                 const SequenceCache::Sizes& cache)
    : spec_(spec),
      pass_{weights, backend, dtype, SequenceCache(spec, backend, cache), Workspace(backend)} {}

int64_t Decoder::resume(int64_t position, int64_t length) {
  const bool is_long = length > longest_short_sequence(spec_).value_or(length);
  if (is_long != pass_.is_long) usable_positions_ = 0;
  pass_.is_long = is_long;
  return position <= usable_positions_ && pass_.cache.can_continue_at(position) ? position : 0;
}

void Decoder::step(std::span<const Token> tokens, int64_t first_position, int64_t outputs) {
  if (pass_.stopwatch) pass_.stopwatch->start();
  pass_.first_position = pass_.hook_position = usable_positions_ = first_position;
  pass_.layer = kNoLayer;
  pass_.narrowing_layer = pass_.hooks.empty() ? spec_.last_stateful_layer() : kNoLayer;
  pass_.outputs = outputs;
  pass_.rotation_tables.clear();
  pass_.cache.begin_step(first_position, std::ssize(tokens));

  embed(tokens);
  for (const LayerSpec& layer : spec_.layers) {
    ++pass_.layer;
    if (pass_.residual.rows > 0) run_layer(layer);
  }
  usable_positions_ += std::ssize(tokens);
  pass_.cache.end_step(usable_positions_);
}

void Decoder::embed(std::span<const Token> tokens) {
  const bool is_wide = spec_.residual_exceeds_f16 && pass_.dtype == DType::f16;
  const Tensor residual = pass_.residual = pass_.workspace.take(
      Workspace::residual, is_wide ? DType::f32 : pass_.dtype, std::ssize(tokens), spec_.width());
  pass_.backend.embed(pass_.weights.matrix(spec_.embedding), tokens, residual);
  if (spec_.embedding_scale != 1) pass_.backend.scale(residual, spec_.embedding_scale, 0);
  pass_.offer(Point::embed, residual);
  if (spec_.positions) {
    std::vector<Token> positions(tokens.size());
    std::iota(positions.begin(), positions.end(), pass_.first_position);
    const Tensor learned = pass_.like_residual(Workspace::branch);
    pass_.backend.embed(pass_.weights.matrix(*spec_.positions), positions, learned);
    pass_.add_branch(learned, nullptr, Point::pos_embed);
  }
  if (spec_.layer_inputs) layer_inputs_ = embed_layer_inputs(pass_, *spec_.layer_inputs, tokens);
  pass_.lap("embedding");
}

void Decoder::run_layer(const LayerSpec& layer) {
  pass_.offer(Point::resid_pre, pass_.residual);
  Tensor source = pass_.residual;  // What both branches read.
  if (layer.is_parallel) {
    source = pass_.like_residual(Workspace::layer_start);
    pass_.backend.copy(pass_.residual, source);
  }

  Input input =
      pass_.normalize(source, layer.attention_norm, Point::ln1_scale, Point::ln1_normalized);
  if (layer.mamba) {
    run_mamba(pass_, layer, input);
  } else {
    run_attention(pass_, layer, input);
  }
  if (pass_.residual.rows == 0) return;
  pass_.offer(Point::resid_mid, pass_.residual);

  source = pass_.live_rows(source);
  input.tensor = pass_.live_rows(input.tensor);
  if (layer.mlp_norm)
    input = pass_.normalize(source, *layer.mlp_norm, Point::ln2_scale, Point::ln2_normalized);
  run_feed_forward(pass_, layer, input, source);

  if (layer.own_input) run_layer_input(pass_, *layer.own_input, layer_inputs_);
  if (layer.output_scale)
    pass_.backend.scale(pass_.residual, pass_.weights.array(*layer.output_scale).first, 0);
  pass_.offer(Point::resid_post, pass_.residual);
}

void Decoder::logits(int64_t first_position, int64_t count, float* values) {
  if (pass_.stopwatch) pass_.stopwatch->start();
  pass_.layer = kNoLayer;
  pass_.hook_position = first_position;
  const Input input =
      pass_.normalize(pass_.residual.slice(first_position - pass_.first_position, count),
                      spec_.final_norm, Point::ln_final_scale, Point::ln_final_normalized);
  const Tensor logits =
      pass_.workspace.take(Workspace::logits, DType::f32, count, spec_.vocabulary());
  // No later norm absorbs this product's error, and its input can be extreme: a few of GPT-2's
  // channels are 600 times the median, and 8 bits would raise its perplexity by 3%.
  pass_.project_finely(input, spec_.head ? *spec_.head : spec_.embedding, logits);
  pass_.offer(Point::unembed, logits);
  if (spec_.logit_scale != 1 || spec_.logit_cap > 0)
    pass_.backend.scale(logits, spec_.logit_scale, spec_.logit_cap);
  pass_.backend.read(logits, values);
  pass_.lap("head");
}

bool Decoder::hooks_watch_logits() const {
  const auto first = pass_.hooks.lower_bound({kNoLayer, Point::ln_final_scale});
  return first != pass_.hooks.end() && first->first.layer == kNoLayer;
}

}  // namespace bitlens
