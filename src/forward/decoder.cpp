#include "forward/decoder.h"

#include "forward/stack.h"

namespace bitlens {
namespace {

Value look_up_input(Ops& ops, const ModelSpec& spec) {
  return ops.embed(spec.embedding, Lookup::input, spec.embedding_scale, Precision::residual);
}

Value embed_input(Ops& ops, const ModelSpec& spec) {
  Value embedding = look_up_input(ops, spec);
  ops.hook(kEmbedPoint, embedding);
  if (!spec.positions) return embedding;
  Value positions = ops.embed(*spec.positions, Lookup::position, 1, Precision::residual);
  ops.hook(kPositionsPoint, positions);
  Value sum = ops.add(std::move(embedding), positions);
  if (!spec.encoder) return sum;
  if (spec.encoder->token_types)
    sum = ops.add(std::move(sum),
                  ops.embed(*spec.encoder->token_types, Lookup::type, 1, Precision::residual));
  return ops.normalize(std::move(sum), spec.encoder->embedding_norm, {}, Precision::residual);
}

}  // namespace

Value run_decoder(Ops& ops, const ModelSpec& spec, const LayerRange& layers, Value residual) {
  const bool is_given = static_cast<bool>(residual);
  if (!is_given) residual = embed_input(ops, spec);
  if (const StateInput* input = pointer_to(spec.state_input)) {
    const Value both = ops.join(ops.normalize(look_up_input(ops, spec), input->embedding_norm),
                                ops.normalize(std::move(residual), input->state_norm));
    residual = ops.project(both, input->projection, Precision::residual);
  }
  Value side_input;
  if (spec.side_input) {
    const Value embedding = is_given ? look_up_input(ops, spec) : residual;
    side_input = spec.side_input->run(ops, {embedding, embedding});
  }
  if (!is_given) residual = ops.steer(std::move(residual), 0);
  return run_stack(ops, spec.stack, layers.first, layers.stop.value_or(spec.layer_count()),
                   std::move(residual), side_input);
}

Value run_final_norm(Ops& ops, const ModelSpec& spec, Value residual) {
  return ops.normalize(std::move(residual), spec.final_norm, kFinalNormPoints);
}

Value run_final_states(Ops& ops, const ModelSpec& spec, Value residual) {
  if (!spec.encoder) return run_final_norm(ops, spec, std::move(residual));
  const ScoringHead* head = pointer_to(spec.encoder->scoring);
  if (head == nullptr) return residual;
  if (head->hidden) {
    Value hidden = ops.project(residual, *head->hidden);
    residual = head->uses_relu ? ops.activate(Nonlinearity::relu, std::move(hidden), {})
                               : ops.soft_cap(std::move(hidden), 1, 1);
  }
  return ops.project(residual, head->scores, Precision::fine);
}

Value run_head(Ops& ops, const ModelSpec& spec, Value residual) {
  Value logits = ops.unembed(run_final_norm(ops, spec, std::move(residual)),
                             spec.head ? *spec.head : spec.embedding);
  ops.hook(kUnembedPoint, logits);
  if (spec.logit_scale == 1 && spec.logit_cap <= 0) return logits;
  return ops.soft_cap(std::move(logits), spec.logit_scale, spec.logit_cap);
}

}  // namespace bitlens
