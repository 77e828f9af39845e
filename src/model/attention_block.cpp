#include "model/blocks.h"
#include "model/rotations.h"

namespace bitlens {
namespace {

/// The step's cosines and sines, computed once for all the layers that share them.
Tensor rotation_table(Pass& pass, const RopeSpec& rope) {
  for (const auto& [known, table] : pass.rotation_tables) {
    if (*known == rope) return table;
  }
  std::vector<float> values;
  for (const Run& run : pass.runs) {
    const std::vector<float> own = tabulate_rotations(rope, run.positions(), run.cache->is_long());
    values.insert(values.end(), own.begin(), own.end());
  }
  const Tensor table = pass.floats(Workspace::rotations, 2 * std::ssize(rope.frequencies),
                                   pass.rotation_tables.size());
  pass.backend.write(values.data(), table);
  pass.rotation_tables.emplace_back(&rope, table);
  return table;
}

void offer_heads(Pass& pass, const AttentionSpec& spec, Point point, const Tensor& heads) {
  if (pass.hooked(point))
    pass.offer(point, heads, {heads.columns / spec.head_width, spec.head_width});
}

void rotate_heads(Pass& pass, const AttentionSpec& spec, Point point, const Tensor& heads) {
  if (!spec.rope) return;
  pass.backend.rotate(heads, spec.head_width, rotation_table(pass, *spec.rope), spec.rope->pairing);
  offer_heads(pass, spec, point, heads);
}

void normalize_and_rotate(Pass& pass, const AttentionSpec& spec, const Heads& heads) {
  offer_heads(pass, spec, Point::q, heads.q);
  offer_heads(pass, spec, Point::k, heads.k);
  offer_heads(pass, spec, Point::v, heads.v);
  pass.normalize_in_place(heads.q, pointer_to(spec.q_norm),
                          {Point::q_norm_scale, Point::q_norm_normalized});
  if (spec.k) {
    pass.normalize_in_place(heads.k, pointer_to(spec.k_norm),
                            {Point::k_norm_scale, Point::k_norm_normalized});
    pass.normalize_in_place(heads.v, pointer_to(spec.v_norm));
  }
  rotate_heads(pass, spec, Point::rot_q, heads.q);
  if (spec.k) rotate_heads(pass, spec, Point::rot_k, heads.k);
}

/// For each run: puts its keys and values into its cache, which it may share with the next, and
/// calls `work(job, index)` if any of its tokens go on.
template <class Work>
void for_each_attention(Pass& pass, const AttentionSpec& spec, const Heads& heads, const Tensor& z,
                        const Work& work) {
  for (size_t index = 0; index < pass.runs.size(); ++index) {
    const Run& run = pass.runs[index];
    const KvStore& store = run.cache->store(pass.layer);
    if (spec.k) {
      const Run& whole = pass.whole_runs[index];
      pass.backend.append(whole.rows_of(heads.k), whole.rows_of(heads.v), store,
                          whole.first_position);
    }
    pass.lap("RoPE and cache");
    if (run.tokens == 0) continue;
    work(Attention{.queries = run.rows_of(heads.q),
                   .cache = store,
                   .first_position = run.first_position,
                   .scale = spec.scale,
                   .output = run.rows_of(z),
                   .window = spec.window,
                   .cap = spec.cap,
                   .key_mask = run.device_mask},
         index);
    pass.lap("attention");
  }
}

/// The runs of a hooked step all have one shape.
void attend_with_hooks(Pass& pass, const AttentionSpec& spec, const Heads& heads, const Tensor& z) {
  const Run& first = pass.runs.front();
  const int64_t sequences = std::ssize(pass.runs);
  const int64_t rows = spec.heads * first.tokens;
  const int64_t keys = first.first_position + first.tokens;
  std::vector<int64_t> shape = {spec.heads, first.tokens, keys};
  if (pass.has_sequence_axis) shape.insert(shape.begin(), sequences);

  const Tensor scores = pass.workspace.take(Workspace::scores, DType::f32, sequences * rows, keys);
  const auto own_scores = [&](size_t index) { return scores.slice(index * rows, rows); };
  std::vector<Attention> jobs;
  for_each_attention(pass, spec, heads, z, [&](const Attention& job, size_t index) {
    pass.backend.score_keys(job, own_scores(index));
    jobs.push_back(job);
  });
  pass.offer_as({pass.layer, Point::attn_scores}, scores, shape);
  for (size_t index = 0; index < jobs.size(); ++index)
    pass.backend.softmax(jobs[index], own_scores(index));
  pass.offer_as({pass.layer, Point::pattern}, scores, shape);
  for_each_attention(pass, spec, heads, z, [&](const Attention& job, size_t index) {
    pass.backend.mix_values(job, own_scores(index));
  });
}

}  // namespace

void run_attention(Pass& pass, const LayerSpec& layer, const Input& input,
                   const Tensor& unnormalized) {
  const AttentionSpec& spec = *layer.attention;
  Heads heads = project_heads(pass, layer, input, unnormalized);
  pass.lap("q, k and v");
  normalize_and_rotate(pass, spec, heads);

  const bool goes_on = pass.drop_finished_tokens();
  heads.q = pass.live_rows(heads.q);
  const Tensor z = pass.activations(Workspace::z, heads.q.columns);
  if (pass.hooked(Point::attn_scores) || pass.hooked(Point::pattern)) {
    attend_with_hooks(pass, spec, heads, z);
  } else {
    for_each_attention(pass, spec, heads, z,
                       [&](const Attention& job, size_t /*index*/) { pass.backend.attend(job); });
  }
  if (!goes_on) return;

  offer_heads(pass, spec, Point::z, z);
  if (pass.hooked(Point::result)) {
    const Tensor branch = pass.project_branch(z, spec.o);
    offer_head_results(pass, spec, z, branch);
    pass.add_branch(branch, attention_end(layer));
  } else {
    pass.add_projection(z, spec.o, attention_end(layer));
  }
  pass.lap("attention output");
}

}  // namespace bitlens
