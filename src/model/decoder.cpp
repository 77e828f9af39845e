#include "model/decoder.h"

#include <numeric>

#include "model/rotations.h"

namespace bitlens {

Decoder::Decoder(const ModelSpec& spec, const Weights& weights, Backend& backend,
                 const Options& options)
    : spec_(spec),
      weights_(weights),
      backend_(backend),
      dtype_(options.dtype),
      cache_(spec, backend, options.kv_dtype, options.context),
      workspace_(backend) {}

void Decoder::step(std::span<const Token> tokens, int64_t first_position, int64_t outputs) {
  if (stopwatch) stopwatch->start();
  first_position_ = hook_position_ = first_position;
  layer_ = kNoLayer;
  tabulated_rope_.reset();
  embed(tokens);

  for (const LayerSpec& layer : spec_.layers) {
    ++layer_;
    offer(Point::resid_pre, residual_);
    Tensor queries = attention_inputs(layer);
    if (&layer == &spec_.layers.back() && hooks.empty()) {
      // The cache is complete, so only the tokens whose logits are wanted need go on.
      if (outputs == 0) return;
      const int64_t finished = residual_.rows - outputs;
      residual_ = residual_.slice(finished, outputs);
      queries = queries.slice(finished, outputs);
      first_position_ += finished;
    }
    attention(layer.attention, queries);
    offer(Point::resid_mid, residual_);
    mlp(layer);
    offer(Point::resid_post, residual_);
  }
}

void Decoder::logits(int64_t first_position, int64_t count, float* values) {
  if (stopwatch) stopwatch->start();
  layer_ = kNoLayer;
  hook_position_ = first_position;
  const Input input =
      normalize(residual_.slice(first_position - first_position_, count), spec_.final_norm,
                Point::ln_final_scale, Point::ln_final_normalized);
  const Tensor logits = workspace_.take(Workspace::logits, DType::f32, count, spec_.vocabulary());
  const Plane head = weights_.plane(spec_.head ? *spec_.head : spec_.embedding, logits);
  // No later norm absorbs this product's error, and its input can be extreme: a few of GPT-2's
  // channels are 600 times the median, and 8 bits would raise its perplexity by 3%.
  backend_.project({.input = input.tensor,
                    .norm = input.norm,
                    .planes = {&head, 1},
                    .dtype = dtype_,
                    .needs_fine_input = true});
  offer(Point::unembed, logits);
  backend_.read(logits, values);
  lap("head");
}

bool Decoder::hooks_watch_logits() const {
  const auto first = hooks.lower_bound({kNoLayer, Point::ln_final_scale});
  return first != hooks.end() && first->first.layer == kNoLayer;
}

void Decoder::embed(std::span<const Token> tokens) {
  residual_ = workspace_.take(Workspace::residual, dtype_, std::ssize(tokens), spec_.width());
  backend_.embed(weights_.matrix(spec_.embedding), tokens, residual_);
  offer(Point::embed, residual_);
  if (spec_.positions) {
    std::vector<Token> positions(tokens.size());
    std::iota(positions.begin(), positions.end(), first_position_);
    const Tensor learned = activations(Workspace::branch, spec_.width());
    backend_.embed(weights_.matrix(*spec_.positions), positions, learned);
    offer(Point::pos_embed, learned);
    backend_.add(learned, residual_);
  }
  lap("embedding");
}

/// Puts the step's keys and values into the cache, and returns its queries.
Tensor Decoder::attention_inputs(const LayerSpec& layer) {
  const AttentionSpec& spec = layer.attention;
  const Tensor q = activations(Workspace::q, spec.q.rows);
  const Tensor k = activations(Workspace::k, spec.k.rows);
  const Tensor v = activations(Workspace::v, spec.v.rows);
  project(normalize(residual_, layer.attention_norm, Point::ln1_scale, Point::ln1_normalized),
          {weights_.plane(spec.q, q), weights_.plane(spec.k, k), weights_.plane(spec.v, v)});
  lap("q, k and v");

  const auto offer_heads = [&](Point point, const Tensor& heads) {
    offer(point, heads, {heads.rows, heads.columns / spec.head_width, spec.head_width});
  };
  offer_heads(Point::q, q);
  offer_heads(Point::k, k);
  offer_heads(Point::v, v);
  normalize_heads(q, spec.q_norm);
  normalize_heads(k, spec.k_norm);
  if (spec.rope) {
    const Tensor table = rotations(*spec.rope);
    backend_.rotate(q, spec.head_width, table);
    backend_.rotate(k, spec.head_width, table);
    offer_heads(Point::rot_q, q);
    offer_heads(Point::rot_k, k);
  }
  backend_.append(k, v, cache_.layer(layer_), first_position_);
  lap("RoPE and cache");
  return q;
}

void Decoder::attention(const AttentionSpec& spec, const Tensor& queries) {
  const int64_t tokens = queries.rows;
  const Tensor z = activations(Workspace::z, queries.columns);
  const Attention job{queries, cache_.layer(layer_), first_position_, spec.scale, z};
  if (hooked(Point::attn_scores) || hooked(Point::pattern)) {
    const Tensor scores =
        workspace_.take(Workspace::scores, DType::f32, spec.heads * tokens, job.keys());
    backend_.score(job, scores);
    offer(Point::attn_scores, scores, {spec.heads, tokens, job.keys()});
    backend_.softmax(scores);
    offer(Point::pattern, scores, {spec.heads, tokens, job.keys()});
    backend_.mix(job, scores);
  } else {
    backend_.attend(job);
  }
  lap("attention");
  offer(Point::z, z, {tokens, spec.heads, spec.head_width});
  add_to_residual(z, spec.o, Point::attn_out);
  lap("attention output");
}

void Decoder::mlp(const LayerSpec& layer) {
  const MlpSpec& spec = layer.mlp;
  const Input input = normalize(residual_, layer.mlp_norm, Point::ln2_scale, Point::ln2_normalized);
  const Tensor hidden = activations(Workspace::hidden, spec.up.rows);
  const bool is_split = hooked(Point::mlp_pre) || hooked(Point::mlp_pre_linear);
  const Finish finish = is_split ? Finish::store : Finish::activate;
  Tensor up;
  if (spec.gate) {
    if (is_split) up = activations(Workspace::up, spec.up.rows);
    project(input, {weights_.plane(*spec.gate, hidden), weights_.plane(spec.up, up)}, finish,
            spec.nonlinearity);
  } else {
    project(input, {weights_.plane(spec.up, hidden)}, finish, spec.nonlinearity);
  }
  if (is_split) {
    offer(Point::mlp_pre, hidden);
    offer(Point::mlp_pre_linear, up);
    backend_.activate(spec.nonlinearity, hidden, spec.gate ? &up : nullptr);
  }
  lap("gate and up");
  offer(Point::mlp_post, hidden);
  add_to_residual(hidden, spec.down, Point::mlp_out);
  lap("down");
}

Decoder::Input Decoder::normalize(const Tensor& input, const NormSpec& spec, Point scale,
                                  Point normalized) {
  const Norm& norm = weights_.norm(spec);
  if (!hooked(scale) && !hooked(normalized)) return {input, &norm};

  // What the fused norm holds in f32 registers is f32 here too, so the bits are the same.
  const Tensor divisors = workspace_.take(Workspace::divisors, DType::f32, input.rows, 1);
  backend_.measure_norm(input, norm, divisors);
  offer(scale, divisors);
  const Tensor unscaled =
      workspace_.take(Workspace::unscaled, DType::f32, input.rows, input.columns);
  backend_.normalize(input, {.centre = norm.centre}, &divisors, unscaled);
  offer(normalized, unscaled);

  backend_.write(std::vector<float>(input.rows, 1.0F).data(), divisors);
  const Tensor output = workspace_.take(Workspace::normalized, dtype_, input.rows, input.columns);
  backend_.normalize(unscaled, {.gain = norm.gain, .bias = norm.bias}, &divisors, output);
  return {output};
}

void Decoder::normalize_heads(const Tensor& heads, const std::optional<NormSpec>& spec) {
  if (!spec) return;
  const Tensor each_head = heads.with_columns(spec->width);
  backend_.normalize(each_head, weights_.norm(*spec), nullptr, each_head);
}

/// The step's cosines and sines, computed once for consecutive layers that share them.
Tensor Decoder::rotations(size_t rope) {
  const RopeSpec& spec = spec_.ropes[rope];
  const int64_t pairs = std::ssize(spec.frequencies);
  const Tensor table = workspace_.take(Workspace::rotations, DType::f32, residual_.rows, 2 * pairs);
  if (tabulated_rope_ != rope) {
    backend_.write(tabulate_rotations(spec, first_position_, table.rows).data(), table);
    tabulated_rope_ = rope;
  }
  return table;
}

void Decoder::project(const Input& input, std::initializer_list<Plane> planes, Finish finish,
                      Nonlinearity nonlinearity) {
  backend_.project({input.tensor, input.norm, planes, dtype_, finish, nonlinearity});
}

void Decoder::add_to_residual(const Tensor& input, const LinearSpec& linear, Point branch) {
  if (!hooked(branch)) {
    project({input}, {weights_.plane(linear, residual_)}, Finish::accumulate);
    return;
  }
  const Tensor output = activations(Workspace::branch, linear.rows);
  project({input}, {weights_.plane(linear, output)});
  offer(branch, output);
  backend_.add(output, residual_);
}

Tensor Decoder::activations(Workspace::Buffer buffer, int64_t columns) {
  return workspace_.take(buffer, dtype_, residual_.rows, columns);
}

void Decoder::offer(Point point, const Tensor& tensor, std::initializer_list<int64_t> shape) {
  const auto [first, last] = hooks.equal_range({layer_, point});
  if (first == last) return;
  std::vector<float> values(tensor.size());
  backend_.read(tensor, values.data());
  const std::string name = site_name({layer_, point});
  for (auto entry = first; entry != last; ++entry) {
    Activation activation{name, shape, hook_position_, values};
    if (activation.shape.empty()) activation.shape = {tensor.rows, tensor.columns};
    entry->second(activation);
  }
  backend_.write(values.data(), tensor);
}

void Decoder::lap(std::string_view operation) {
  if (stopwatch) stopwatch->lap(operation);
}

}  // namespace bitlens
