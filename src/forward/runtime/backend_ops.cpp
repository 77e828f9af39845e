#include "forward/runtime/backend_ops.h"

#include <algorithm>

#include "base/error.h"
#include "forward/runtime/image_operations.h"
#include "forward/runtime/sequence_operations.h"
#include "forward/runtime/split_operations.h"

namespace bitlens {

BackendOps::BackendOps(const ResidentModel& model, const HookOptions& options,
                       ResidentAdjustments adjustments)
    : step_(model, std::move(adjustments)),
      backend_(model.backend),
      weights_(model.weights),
      options_(options) {
  const auto is_grouped = [](const LayerInventory& layer) {
    return layer.traits.kv_heads < layer.traits.heads;
  };
  if (options.attn_in && !options.ungroup_queries &&
      std::ranges::any_of(weights_.inventory().layers, is_grouped)) {
    fail(
        "use_attn_in gives each head one input, but this model's heads share keys and values; "
        "ungroup its grouped queries first, or use use_split_qkv_input");
  }
}

void BackendOps::begin_step(std::span<const Segment> segments, bool has_sequence_axis) {
  step_.profiler.skip();
  rotation_tables_.clear();
  step_.rows.begin(segments);
  step_.port.layer = kNoLayer;
  step_.port.first_position = segments.front().first;
  step_.port.has_sequence_axis = has_sequence_axis;
  may_drop_rows_ = !hooks().any_from(std::max<int64_t>(weights_.inventory().last_state.layer, 0));
  for (const Segment& segment : segments) {
    if (segment.cache != nullptr) segment.cache->begin_step(segment.first, segment.tokens);
  }
}

void BackendOps::end_step() {
  step_.rows.drop_all_but_outputs();
  rotation_tables_.clear();
  for (const Segment& segment : step_.rows.whole())
    segment.cache->end_step(segment.first + segment.tokens);
}

void BackendOps::after_writing(const StateId& state) {
  if (may_drop_rows_ && state == weights_.inventory().last_state) step_.rows.drop_all_but_outputs();
}

void BackendOps::enter_layer(int64_t layer) {
  if (step_.port.layer == kNoLayer) step_.profiler.charge("embedding");
  step_.port.layer = layer;
  if (check_interrupt) check_interrupt();
}

Value BackendOps::load(std::span<const float> values, Precision precision) {
  const int64_t rows = step_.rows.count();
  Value x = values_.make(values_.dtype_of(precision), rows, std::ssize(values) / rows);
  backend_.write(values.data(), values_.read(x));
  return x;
}

Value BackendOps::select_outputs(const Value& x, int64_t first, int64_t count) {
  if (check_interrupt) check_interrupt();
  step_.profiler.skip();
  step_.port.first_position = step_.rows.live().front().first + first;
  step_.rows.first_selected = first;
  return values_.view(x, first, count);
}

Array BackendOps::fetch(const Value& x) {
  return step_.port.fetch(x, {values_.read(x).rows, x.columns()});
}

Value BackendOps::embed(const LinearSpec& table, Lookup lookup, float factor, Precision precision) {
  Value result = values_.make(values_.dtype_of(precision), step_.rows.count(), table.columns);
  const Tensor& rows = values_.read(result);
  std::vector<Token> ids;
  for (const PlacedSegment& segment : step_.rows.live()) {
    if (lookup == Lookup::position) {
      for (const int64_t position : segment.token_positions())
        ids.push_back(static_cast<Token>(position));
    } else if (lookup == Lookup::type) {
      for (int64_t index = segment.first; index < segment.first + segment.tokens; ++index)
        ids.push_back(segment.second_text && index >= *segment.second_text ? 1 : 0);
    } else if (lookup == Lookup::input && segment.ids.empty() && !segment.embeddings.empty()) {
      ids.resize(ids.size() + segment.tokens);
    } else {
      if (std::ssize(segment.ids) != segment.tokens) fail("this model needs the id of every token");
      ids.insert(ids.end(), segment.ids.begin(), segment.ids.end());
    }
  }
  backend_.embed(weights_.matrix(table), ids, rows);
  if (factor != 1) backend_.scale(rows, factor, 0);
  if (lookup == Lookup::input) insert_given_embeddings(step_, rows);
  if (precision == Precision::residual) values_.centre_write(rows);
  if (lookup != Lookup::position) return result;
  for (const PlacedSegment& segment : step_.rows.live()) {
    for (const PlacedSegment::Range& padding : segment.ranges(false))
      backend_.scale(rows.slice(padding.first_row, padding.rows), 0, 0);
  }
  return result;
}

void BackendOps::multiply(const Value& x, std::span<const Target> targets,
                          std::span<Value> results) {
  values_.defer_products(x, targets, results);
}

Value BackendOps::project_transposed(const Value& x, const LinearSpec& linear) {
  const Tensor& input = values_.read(x);
  Value product = values_.make(step_.model.dtype, input.rows, linear.columns, x.heads);
  backend_.project_transposed(input, weights_.matrix(linear),
                              values_.read(product).with_columns(linear.columns));
  step_.profiler.charge(linear);
  return product;
}

Value BackendOps::multiply_heads(const Value& x, const LinearSpec& linear,
                                 const HookPoint& shares) {
  const Target target(linear, Precision::residual);
  Value merged;
  multiply({x.storage, x.columns()}, {&target, 1}, {&merged, 1});
  if (is_hooked(shares)) offer_head_shares(step_, x, linear, shares, merged);
  return merged;
}

Value BackendOps::unembed(const Value& x, const LinearSpec& head) {
  if (values_.adapters.adapts(head)) values_.read(x);  // Its factors take no fused norm.
  const ValueStore::Operand input = values_.operand(x);
  Value logits = values_.make_shareable(DType::f32, input.tensor.rows, head.rows);
  const Plane plane = values_.plane(head, values_.read(logits));
  // No later norm absorbs this product's error, and its input can be extreme: a few of GPT-2's
  // channels are 600 times the median, and 8 bits would raise its perplexity by 3%.
  backend_.project({.input = input.tensor,
                    .norm = input.norm,
                    .planes = {&plane, 1},
                    .dtype = step_.model.dtype,
                    .needs_fine_input = true});
  values_.adapters.add(input.tensor, head, plane.output);
  if (step_.adjustments.centre_logits) values_.centre(plane.output);
  step_.profiler.charge("head");
  return logits;
}

Value BackendOps::normalize_as(Value x, const NormSpec& norm, const NormPoints& points,
                               Precision precision) {
  const DType dtype = values_.dtype_of(precision);
  if (norm.groups > 1) {  // Its resident norm then only applies the gain.
    const Tensor groups = values_.read(x).with_columns(norm.width / norm.groups);
    Value divided = values_.make(DType::f32, values_.read(x).rows, x.width, x.heads);
    backend_.normalize(groups, {.epsilon = norm.epsilon}, nullptr,
                       values_.read(divided).with_columns(groups.columns));
    x = std::move(divided);
  }
  if (is_any_hooked(points)) return normalize_in_parts(step_, x, norm, points, dtype);
  return values_.defer_norm(std::move(x), weights_.norm(norm), norm.width, dtype);
}

Value BackendOps::add(Value sum, const Value& addend) {
  if (values_.fuse_sum(sum, addend)) return sum;
  const Tensor tensor = values_.read(addend);
  backend_.add(tensor, values_.overwrite(sum));
  return sum;
}

Value BackendOps::soft_cap(Value x, float factor, float cap) {
  backend_.scale(values_.overwrite(x), factor, cap);
  return x;
}

Value BackendOps::clamp(Value x, float low, float high) {
  backend_.clamp(values_.overwrite(x), low, high);
  return x;
}

Value BackendOps::spread(const ArraySpec& array, const Value& like) {
  Value rows = values_.make(DType::f32, values_.read(like).rows, array.channels);
  backend_.repeat_rows(view_of_floats(weights_.array(array).values, array.channels),
                       values_.read(rows));
  return rows;
}

Value BackendOps::sample_table(const LinearSpec& table, const TableSampling& sampling) {
  return sample_table_by_patch(step_, table, sampling);
}

Value BackendOps::join_squares(const Value& x, int64_t side) {
  return join_squares_by_tile(step_, x, side);
}

Value BackendOps::scale_tokens(Value x, const Value& factors) {
  const Tensor& each = values_.read(factors);
  backend_.scale_rows(values_.overwrite(x), each);
  return x;
}

Value BackendOps::of_positions(const std::function<float(int64_t)>& f) {
  std::vector<float> all;
  for (const PlacedSegment& segment : step_.rows.live()) {
    for (const int64_t position : segment.token_positions()) all.push_back(f(position));
  }
  Value result = values_.make(DType::f32, step_.rows.count(), 1);
  backend_.write(all.data(), values_.read(result));
  return result;
}

Value BackendOps::activate(Nonlinearity f, Value x, const Value& up) {
  if (Value fused = values_.fuse_activation(f, x, up)) return fused;
  const Tensor* factors = up ? &values_.read(up) : nullptr;
  backend_.activate(f, values_.overwrite(x), factors);
  return x;
}

Value BackendOps::slice(const Value& x, int64_t first, int64_t count, Precision precision) {
  const Tensor& from = values_.read(x);
  Value part = values_.make(values_.dtype_of(precision), from.rows, count);
  backend_.copy_columns(from, first, values_.read(part));
  return part;
}

Value BackendOps::join(const Value& front, const Value& back) {
  const Tensor& first = values_.read(front);
  Value both = values_.make(first.dtype, first.rows, front.width + back.width, front.heads);
  const Tensor heads = values_.read(both).with_columns(both.width);
  backend_.insert_columns(first.with_columns(front.width), heads, 0);
  backend_.insert_columns(values_.read(back).with_columns(back.width), heads, front.width);
  return both;
}

Value BackendOps::repeat_heads(const Value& x, int64_t heads, Precision precision) {
  const Tensor& from = values_.read(x);
  Value copies = values_.make_shareable(values_.dtype_of(precision), from.rows, x.width, heads);
  if (from.rows > 0)
    backend_.repeat_rows(from.with_columns(x.width), values_.read(copies).with_columns(x.width));
  return copies;
}

Value BackendOps::silence_heads(Value z) {
  for (const PlacedSegment& segment : step_.rows.live()) {
    if (segment.steering == nullptr || segment.tokens == 0) continue;
    for (const auto& [layer, head] : segment.steering->silenced_heads) {
      if (layer != step_.port.layer) continue;
      const Tensor heads = segment.rows_of(values_.overwrite(z));
      const BufferPool::Loan zeros = step_.pool.take(heads.dtype, segment.tokens, z.width);
      backend_.write(std::vector<float>(segment.tokens * z.width).data(), zeros);
      backend_.insert_columns(zeros, heads, head * z.width);
    }
  }
  return z;
}

Value BackendOps::steer(Value residual, int64_t layers_done) {
  add_deep_embeddings(step_, residual, layers_done);
  for (const PlacedSegment& segment : step_.rows.live()) {
    const Tensor* direction =
        segment.steering != nullptr ? segment.steering->after(layers_done) : nullptr;
    if (direction == nullptr || segment.tokens == 0) continue;
    const BufferPool::Loan rows = step_.pool.take(DType::f32, segment.tokens, direction->columns);
    backend_.repeat_rows(*direction, rows);
    backend_.add(rows, segment.rows_of(values_.overwrite(residual)));
  }
  return residual;
}

const BackendOps::RotationTables& BackendOps::rotation_tables(const RopeSpec& rope) {
  for (const auto& [known, tables] : rotation_tables_) {
    if (*known == rope) return tables;
  }
  Value whole = load(step_.rows.rotations(rope), Precision::f32);
  if (rope.parts == 1) return rotation_tables_.emplace_back(&rope, RotationTables{whole}).second;
  RotationTables tables;
  const int64_t pairs = std::ssize(rope.frequencies) / rope.parts;
  for (int64_t first = 0; first < whole.width / 2; first += pairs) {
    tables.push_back(join(slice(whole, first, pairs, Precision::f32),
                          slice(whole, whole.width / 2 + first, pairs, Precision::f32)));
  }
  return rotation_tables_.emplace_back(&rope, std::move(tables)).second;
}

Value BackendOps::rotate(Value x, const RopeSpec& rope) {
  const Tensor& heads = values_.overwrite(x);
  if (heads.rows == 0) return x;
  const RotationTables& tables = rotation_tables(rope);
  if (rope.parts == 1) {
    backend_.rotate(heads, x.width, values_.read(tables[0]), rope.pairing);
    return x;
  }
  const Tensor rows = heads.with_columns(x.width);
  const BufferPool::Loan part = step_.pool.take(heads.dtype, rows.rows, x.width / rope.parts);
  for (int64_t index = 0; index < rope.parts; ++index) {
    backend_.copy_columns(rows, index * part.columns, part);
    backend_.rotate(part.with_columns(heads.columns / rope.parts), part.columns,
                    values_.read(tables[index]), rope.pairing);
    backend_.insert_columns(part, rows, index * part.columns);
  }
  return x;
}

Value BackendOps::attend(const Value& q, const Value& k, const Value& v,
                         const AttentionSettings& settings, const AttentionPoints& points) {
  AttentionTensors tensors;
  if (k) {
    tensors.keys = values_.read(k);
    if (v) tensors.values = values_.read(v);
    after_writing({step_.port.layer});
  }
  tensors.queries = values_.read(q);
  const KvCacheSpec& cache = *weights_.inventory().layers[step_.port.layer].kv_cache;
  Value z = values_.make(step_.model.dtype, tensors.queries.rows, cache.value_width(), q.heads);
  tensors.output = values_.read(z);
  attend_by_sequence(step_, tensors, settings, points);
  return z;
}

Value BackendOps::convolve(Value x, const ArraySpec& kernel, Nonlinearity f,
                           std::string_view state) {
  const StateId id{step_.port.layer, state};
  convolve_by_sequence(step_, values_.overwrite(x), kernel, f, id);
  after_writing(id);
  return x;
}

Value BackendOps::scan(ScanInputs inputs, const ArraySpec& decay, const ArraySpec& skip,
                       std::string_view state) {
  const StateId id{step_.port.layer, state};
  Scan scan{.steps = values_.read(inputs.steps),
            .gate = values_.read(inputs.gate),
            .b = values_.read(inputs.b),
            .c = values_.read(inputs.c),
            .decay = weights_.array(decay).values,
            .skip = weights_.array(skip).values};
  scan.values = values_.overwrite(inputs.x);
  scan_by_sequence(step_, scan, id);
  after_writing(id);
  return std::move(inputs.x);
}

Value BackendOps::linear_attention(const LinearAttentionInputs& inputs, std::string_view state) {
  const StateId id{step_.port.layer, state};
  const Tensor& values = values_.read(inputs.v);
  Value output = values_.make(values.dtype, values.rows, inputs.v.width, inputs.v.heads);
  linear_attention_by_sequence(
      step_,
      {.queries = values_.read(inputs.q),
       .keys = values_.read(inputs.k),
       .values = values,
       .decay = values_.read(inputs.decay),
       .strength = inputs.strength ? values_.read(inputs.strength) : Tensor{},
       .output = values_.read(output),
       .key_width = inputs.k.width,
       .is_tiled = inputs.is_tiled,
       .rates = weights_.array(inputs.rates).values,
       .decay_bias = weights_.array(inputs.decay_bias).values,
       .skip = inputs.skip != nullptr ? weights_.array(*inputs.skip).values : nullptr},
      id);
  after_writing(id);
  return output;
}

Value BackendOps::score_experts(const Value& logits, Gating gating) {
  const Tensor& from = values_.read(logits);
  Value scores = values_.make(DType::f32, from.rows, logits.width);
  backend_.score_experts({.logits = from, .scores = values_.read(scores), .gating = gating});
  return scores;
}

Choice BackendOps::choose_experts(const Value& logits, const Value& scores,
                                  const RoutingSpec& routing) {
  const int64_t tokens = values_.read(logits).rows;
  Choice choice{values_.make(DType::f32, tokens, routing.active),
                values_.make(DType::f32, tokens, routing.active)};
  backend_.choose_experts(
      {.logits = values_.read(logits),
       .scores = values_.read(scores),
       .gating = routing.gating,
       .renormalizes = routing.renormalizes,
       .expert_scales = routing.scales ? weights_.array(*routing.scales).values : nullptr,
       .chosen = values_.read(choice.experts),
       .weights = values_.read(choice.weights),
       .selection_bias =
           routing.selection_bias ? weights_.array(*routing.selection_bias).values : nullptr,
       .groups = routing.groups,
       .active_groups = routing.active_groups,
       .sum_epsilon = routing.sum_epsilon,
       .factor = routing.factor});
  step_.profiler.charge("routing");
  return choice;
}

Value BackendOps::mix_experts(const Value& x, const std::vector<ExpertSpec>& experts,
                              Nonlinearity f, const Choice& choice, const ExpertPoints& points) {
  const ValueStore::Operand input = values_.operand(x);
  const Tensor& chosen = values_.read(choice.experts);
  Value sum = values_.make(step_.model.residual_dtype, chosen.rows, experts.front().down.rows);
  if (chosen.rows == 0) return sum;
  const BufferPool::Loan hidden =
      step_.pool.take(step_.model.dtype, chosen.size(), experts.front().up.rows);
  const Mixture mixture{.input = input.tensor,
                        .norm = input.norm,
                        .experts = weights_.experts(experts),
                        .chosen = chosen,
                        .weights = values_.read(choice.weights),
                        .dtype = step_.model.dtype,
                        .nonlinearity = f,
                        .output = values_.read(sum),
                        .hidden = hidden};
  if (is_hooked(points.gate) || is_hooked(points.up) || is_hooked(points.hidden)) {
    project_experts_up_in_parts(step_, mixture, points);
  } else {
    if (ValueStore::stored(choice.experts).was_hooked) count_choices(backend_, mixture);
    backend_.project_experts_up(mixture, nullptr);
  }
  backend_.project_experts_down(mixture);
  values_.centre_write(mixture.output);
  step_.profiler.charge("experts");
  return sum;
}

}  // namespace bitlens
