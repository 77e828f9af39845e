#include "model/blocks.h"
#include "model/rotations.h"

namespace bitlens {
namespace {

/// The step's cosines and sines, computed once for all the layers that share them.
Tensor rotation_table(Pass& pass, const RopeSpec& rope) {
  for (const auto& [known, table] : pass.rotation_tables) {
    if (*known == rope) return pass.live_rows(table);
  }
  const Tensor table = pass.floats(Workspace::rotations, 2 * std::ssize(rope.frequencies),
                                   pass.rotation_tables.size());
  pass.backend.write(tabulate_rotations(rope, pass.first_position, table.rows, pass.is_long).data(),
                     table);
  pass.rotation_tables.emplace_back(&rope, table);
  return table;
}

void offer_heads(Pass& pass, const AttentionSpec& spec, Point point, const Tensor& heads) {
  pass.offer(point, heads, {heads.rows, heads.columns / spec.head_width, spec.head_width});
}

void rotate_heads(Pass& pass, const AttentionSpec& spec, Point point, const Tensor& heads) {
  if (!spec.rope) return;
  pass.backend.rotate(heads, spec.head_width, rotation_table(pass, *spec.rope), spec.rope->pairing);
  offer_heads(pass, spec, point, heads);
}

/// Puts the step's keys and values into the cache, if the layer has its own, and returns its
/// queries.
Tensor attention_inputs(Pass& pass, const AttentionSpec& spec, const Input& input) {
  const Weights& weights = pass.weights;
  const Tensor q = pass.activations(Workspace::q, spec.q.rows);
  const Tensor k = pass.activations(Workspace::k, spec.kv_heads * spec.head_width);
  const Tensor v = pass.activations(Workspace::v, k.columns);
  if (spec.v) {
    pass.project(input,
                 {weights.plane(spec.q, q), weights.plane(*spec.k, k), weights.plane(*spec.v, v)});
  } else if (spec.k) {
    pass.project(input, {weights.plane(spec.q, q), weights.plane(*spec.k, k)});
    pass.backend.copy(k, v);
  } else {
    pass.project(input, {weights.plane(spec.q, q)});
  }
  pass.lap("q, k and v");

  offer_heads(pass, spec, Point::q, q);
  offer_heads(pass, spec, Point::k, k);
  offer_heads(pass, spec, Point::v, v);
  pass.normalize_in_place(q, spec.q_norm);
  rotate_heads(pass, spec, Point::rot_q, q);
  if (spec.k) {
    pass.normalize_in_place(k, spec.k_norm);
    pass.normalize_in_place(v, spec.v_norm);
    rotate_heads(pass, spec, Point::rot_k, k);
    pass.backend.append(k, v, pass.cache.store(pass.layer), pass.first_position);
  }
  pass.lap("RoPE and cache");
  return q;
}

void attend_with_hooks(Pass& pass, const Attention& job) {
  const int64_t tokens = job.queries.rows;
  const Tensor scores =
      pass.workspace.take(Workspace::scores, DType::f32, job.heads() * tokens, job.keys());
  pass.backend.score(job, scores);
  pass.offer(Point::attn_scores, scores, {job.heads(), tokens, job.keys()});
  pass.backend.softmax(scores);
  pass.offer(Point::pattern, scores, {job.heads(), tokens, job.keys()});
  pass.backend.mix(job, scores);
}

}  // namespace

void run_attention(Pass& pass, const LayerSpec& layer, const Input& input) {
  const AttentionSpec& spec = *layer.attention;
  const Tensor queries = attention_inputs(pass, spec, input);
  if (!pass.drop_finished_tokens()) return;

  const Tensor z = pass.activations(Workspace::z, queries.columns);
  const Attention job{.queries = pass.live_rows(queries),
                      .cache = pass.cache.store(pass.layer),
                      .first_position = pass.first_position,
                      .scale = spec.scale,
                      .output = z,
                      .window = spec.window,
                      .cap = spec.cap};
  if (pass.hooked(Point::attn_scores) || pass.hooked(Point::pattern)) {
    attend_with_hooks(pass, job);
  } else {
    pass.backend.attend(job);
  }
  pass.lap("attention");
  offer_heads(pass, spec, Point::z, z);
  pass.add_projection(z, spec.o, pointer_to(layer.attention_post_norm), Point::attn_out);
  pass.lap("attention output");
}

}  // namespace bitlens
