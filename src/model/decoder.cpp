#include "model/decoder.h"

#include "base/error.h"
#include "model/blocks.h"

namespace bitlens {

Decoder::Decoder(const ModelSpec& spec, const Weights& weights, Backend& backend,
                 Recycler& host_memory, DType dtype, const HookOptions& options,
                 PassAdjustments adjustments)
    : spec_(spec), pass_{weights,
                         backend,
                         host_memory,
                         dtype,
                         Workspace(backend),
                         options,
                         std::move(adjustments)} {
  const auto is_grouped = [](const LayerSpec& layer) {
    return layer.attention && layer.attention->kv_heads < layer.attention->heads;
  };
  if (options.attn_in && !options.ungroup_queries && std::ranges::any_of(spec.layers, is_grouped)) {
    fail(
        "use_attn_in gives each head one input, but this model's heads share keys and values; "
        "ungroup its grouped queries first, or use use_split_qkv_input");
  }
}

void Decoder::step(const Step& step) {
  if (pass_.stopwatch) pass_.stopwatch->start();
  const int64_t layers = std::ssize(spec_.layers);
  const int64_t last_stateful = spec_.last_stateful_layer();
  const bool is_watched =
      pass_.hooks.any_between({last_stateful, Point::resid_pre}, {layers, Point::resid_pre});
  pass_.begin(step.runs);
  pass_.has_sequence_axis = step.has_sequence_axis;
  pass_.narrowing_layer = is_watched ? kNoLayer : last_stateful;
  for (const Run& run : step.runs) run.cache->begin_step(run.first_position, run.tokens);

  start_residual(step);
  for (pass_.layer = step.first_layer; pass_.layer < step.stop_layer.value_or(layers);
       ++pass_.layer) {
    if (pass_.residual.rows > 0) run_layer(spec_.layers[pass_.layer]);
  }
  pass_.narrow();
  pass_.layer = kNoLayer;
  for (const Run& run : step.runs) run.cache->end_step(run.first_position + run.tokens);
}

void Decoder::start_residual(const Step& step) {
  const bool is_wide = spec_.residual_exceeds_f16 && pass_.dtype == DType::f16;
  pass_.residual = pass_.workspace.take(Workspace::residual, is_wide ? DType::f32 : pass_.dtype,
                                        pass_.residual.rows, spec_.width());
  const bool is_given = !step.residual.empty();
  if (!is_given || spec_.layer_inputs) look_up(step.tokens);
  if (!is_given) {
    pass_.offer(Point::embed, pass_.residual);
    if (spec_.positions) add_positions();
  }
  if (spec_.layer_inputs)
    layer_inputs_ = embed_layer_inputs(pass_, *spec_.layer_inputs, step.tokens);
  if (is_given) {
    pass_.backend.write(step.residual.data(), pass_.residual);
  } else {
    steer(0);
  }
  pass_.lap("embedding");
}

void Decoder::look_up(std::span<const Token> tokens) {
  pass_.backend.embed(pass_.weights.matrix(spec_.embedding), tokens, pass_.residual);
  if (spec_.embedding_scale != 1) pass_.backend.scale(pass_.residual, spec_.embedding_scale, 0);
  pass_.centre_write(pass_.residual);
}

void Decoder::add_positions() {
  std::vector<Token> positions;
  for (const Run& run : pass_.runs) {
    for (const int64_t position : run.positions())
      positions.push_back(static_cast<Token>(position));
  }
  const Tensor learned = pass_.like_residual(Workspace::branch);
  pass_.backend.embed(pass_.weights.matrix(*spec_.positions), positions, learned);
  pass_.centre_write(learned);
  for (const Run& run : pass_.runs) {
    for (const Run::Stretch& padding : run.stretches(false))
      pass_.backend.scale(learned.slice(padding.first_row, padding.rows), 0, 0);
  }
  pass_.add_branch(learned, {Point::pos_embed});
}

void Decoder::steer(int64_t layers_done) {
  for (const Run& run : pass_.runs) {
    const Tensor* direction = run.steering != nullptr ? run.steering->after(layers_done) : nullptr;
    if (direction == nullptr || run.tokens == 0) continue;
    const Tensor rows =
        pass_.workspace.take(Workspace::branch, DType::f32, run.tokens, direction->columns);
    pass_.backend.repeat_rows(*direction, rows);
    pass_.backend.add(rows, run.rows_of(pass_.residual));
  }
}

void Decoder::run_layer(const LayerSpec& layer) {
  pass_.offer(Point::resid_pre, pass_.residual);
  Tensor source = pass_.residual;
  if (layer.is_parallel) {
    source = pass_.like_residual(Workspace::layer_start);
    pass_.backend.copy(pass_.residual, source);
  }

  const Input input = pass_.normalize({source}, layer.attention_norm, shared_ln1(pass_, layer));
  if (layer.mamba) {
    run_mamba(pass_, layer, input);
  } else {
    run_attention(pass_, layer, input, source);
  }
  if (pass_.residual.rows == 0) return;
  pass_.offer(Point::resid_mid, pass_.residual);
  run_second_branch(layer, input, layer.is_parallel ? pass_.live_rows(source) : pass_.residual);

  if (layer.own_input) run_layer_input(pass_, *layer.own_input, layer_inputs_);
  if (layer.output_scale)
    pass_.backend.scale(pass_.residual, pass_.weights.array(*layer.output_scale).first, 0);
  steer(pass_.layer + 1);
  pass_.offer(Point::resid_post, pass_.residual);
}

void Decoder::run_second_branch(const LayerSpec& layer, Input input, Tensor source) {
  const bool has_own_copy = pass_.hooked(Point::mlp_in);
  if (has_own_copy) {
    const Tensor copy = pass_.like_residual(Workspace::mlp_input);
    pass_.backend.copy(source, copy);
    pass_.offer(Point::mlp_in, copy);
    source = copy;
  }
  if (layer.mlp_norm) {
    input = pass_.normalize({source}, *layer.mlp_norm, kLn2);
  } else if (has_own_copy) {
    input = pass_.normalize({source}, layer.attention_norm, shared_ln1(pass_, layer));
  } else {
    input.tensor = pass_.live_rows(input.tensor);
  }
  run_feed_forward(pass_, layer, input, source);
}

Input Decoder::final_norm(int64_t first, int64_t count) {
  pass_.hook_position = pass_.runs.front().first_position + first;
  return pass_.normalize({pass_.residual.slice(first, count)}, spec_.final_norm, kLnFinal);
}

Array Decoder::logits(int64_t first, int64_t count) {
  if (pass_.stopwatch) pass_.stopwatch->start();
  const Input input = final_norm(first, count);
  SharedTensor logits = pass_.shareable(Workspace::logits, count, spec_.vocabulary());
  // No later norm absorbs this product's error, and its input can be extreme: a few of GPT-2's
  // channels are 600 times the median, and 8 bits would raise its perplexity by 3%.
  pass_.project_finely(input, spec_.head ? *spec_.head : spec_.embedding, logits.tensor);
  if (pass_.adjustments.centre_logits) pass_.centre(logits.tensor);
  if (spec_.logit_scale != 1 || spec_.logit_cap > 0) {
    pass_.offer(Point::unembed, logits.tensor);
    pass_.backend.scale(logits.tensor, spec_.logit_scale, spec_.logit_cap);
  } else {
    pass_.offer(Point::unembed, logits);
  }
  Array values = pass_.fetch(logits, {count, spec_.vocabulary()});
  pass_.lap("head");
  return values;
}

Array Decoder::residual() {
  return pass_.fetch(pass_.residual, {pass_.residual.rows, pass_.residual.columns});
}

void Decoder::offer_final_norm() { final_norm(0, pass_.residual.rows); }

bool Decoder::hooks_watch_logits() const {
  return pass_.hooks.any_between({kNoLayer, Point::ln_final_scale}, {kNoLayer, Point::unembed});
}

}  // namespace bitlens
