#include "engine/tracing/tracing_ops.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/loaded_model.h"
#include "model/walk.h"

namespace bitlens {
namespace {

struct TracedValue : Value::Storage {
  explicit TracedValue(int64_t instruction) : place(instruction) {}
  int64_t place;
};

Value shaped(int64_t width, int64_t heads = 0) { return {nullptr, width, heads}; }

Instruction::Setting flag(bool is_on) { return int64_t{is_on ? 1 : 0}; }
Instruction::Setting spelled(Nonlinearity f) { return std::string(to_string(f)); }

ResidentModel in_f32(const LoadedModel& model, const Weights& weights) {
  return {weights, *model.backend, *model.host_memory, DType::f32, DType::f32};
}

}  // namespace

TracingOps::TracingOps(const Model& model, const Weights& weights, const BatchOptions& options,
                       std::string_view prefix, std::span<const Segment> segments,
                       std::vector<Instruction>& instructions)
    : model_(std::make_shared<const Model>(model)),
      weights_(weights),
      adjustments_(options.adjustments),
      prefix_(prefix),
      instructions_(instructions),
      tables_(in_f32(loaded_part(model), weights), options.hooks,
              {.centre_writes = adjustments_.centre_writes}),
      sequences_(std::ssize(segments)) {
  tables_.begin_step(segments, true);
  for (const Module& module : weights.inventory().modules) names_[module.linear] = module.info.name;

  std::vector<float> mask;
  std::vector<float> last;
  bool sees_ahead = false;
  for (const Segment& segment : segments) {
    sees_ahead |= !segment.last_visible.empty();
    for (int64_t token = 0; token < segment.tokens; ++token) {
      mask.push_back(segment.mask.empty() || segment.mask[token] != 0 ? 1 : 0);
      last.push_back(
          static_cast<float>(segment.last_visible.empty() ? token : segment.last_visible[token]));
    }
  }
  if (std::ranges::count(mask, 0) > 0) mask_ = constant(tables_.load(mask, Precision::f32));
  if (sees_ahead) last_visible_ = constant(tables_.load(last, Precision::f32));
}

Value TracingOps::emit(std::string operation, std::initializer_list<Value> inputs,
                       const Value& like, std::map<std::string, Instruction::Setting> settings) {
  Instruction instruction{.operation = std::move(operation), .settings = std::move(settings)};
  for (const Value& x : inputs)
    instruction.inputs.push_back(x ? static_cast<const TracedValue&>(*x.storage).place : -1);
  if (like.heads > 0) instruction.shape.push_back(like.heads);
  if (like.width > 0) instruction.shape.push_back(like.width);
  instructions_.push_back(std::move(instruction));
  return {std::make_shared<TracedValue>(std::ssize(instructions_) - 1), like.width, like.heads};
}

Value TracingOps::computed(std::string operation, const Value& x) {
  Array values = tables_.fetch(x);
  values.shape = {sequences_, values.shape[0] / sequences_, x.columns()};
  return emit(std::move(operation), {}, x, {{"values", std::move(values)}});
}

std::optional<Array> TracingOps::on_host(const float* resident, int64_t rows,
                                         int64_t columns) const {
  if (resident == nullptr) return std::nullopt;
  Backend& backend = *loaded_part(*model_).backend;
  if (backend.works_in_host_memory())
    return Array{
        {1, rows, columns}, std::span(const_cast<float*>(resident), rows * columns), model_};
  const auto copy =
      std::make_shared<std::vector<float>>(read_to_host(backend, resident, rows * columns));
  return Array{{1, rows, columns}, *copy, copy};
}

Value TracingOps::constant(const float* resident, int64_t rows, int64_t columns) {
  const std::optional<Array> values = on_host(resident, rows, columns);
  return values ? emit("constant", {}, shaped(columns), {{"values", *values}}) : Value();
}

Value TracingOps::constant(const ArraySpec* array) {
  if (array == nullptr) return {};
  return constant(weights_.array(*array).values, array->depth, array->channels);
}

PackedWeights TracingOps::packed(const LinearSpec& linear) const {
  const std::string name(names_.at(&linear));
  std::optional<Array> bias = on_host(weights_.bias(linear), 1, linear.rows);
  if (const auto moved = adjustments_.biases.find(name); moved != adjustments_.biases.end()) {
    const auto copy = std::make_shared<std::vector<float>>(moved->second);
    bias = {{1, 1, linear.rows}, *copy, copy};
  }
  return {*model_, weights_.matrix(linear), std::string(prefix_) + name, std::move(bias)};
}

std::string TracingOps::name_of(const HookPoint& point) const {
  return layer_ == kNoLayer ? fmt::format("{}{}", prefix_, point.name)
                            : fmt::format("{}blocks.{}.{}", prefix_, layer_, point.name);
}

void TracingOps::enter_layer(int64_t layer) {
  layer_ = layer;
  tables_.enter_layer(layer);
  emit("enter_layer", {}, {});
}

void TracingOps::hook(const HookPoint& point, Value& x) {
  if (is_hooked(point))
    x = emit("hook", {x}, x, {{"hook", name_of(point)}, {"is_flat", flag(point.is_flat)}});
}

Value TracingOps::centre_write(Value x) {
  return adjustments_.centre_writes ? emit("centre", {x}, x) : x;
}

Value TracingOps::place_pictures(Value x, size_t level) {
  if (level >= pictures.levels.size()) return x;
  const Value given = level == 0 ? centre_write(pictures.levels[0]) : pictures.levels[level];
  return emit("place_rows", {x, given}, x,
              {{"places", pictures.to}, {"rows", pictures.from}, {"adds", flag(level > 0)}});
}

Value TracingOps::embed(const LinearSpec& table, Lookup lookup, float factor, Precision precision) {
  const Value rows = input_of(tables_.embed(table, lookup, factor, precision));
  return lookup == Lookup::input ? place_pictures(rows, 0) : rows;
}

Value TracingOps::steer(Value residual, int64_t layers_done) {
  return layers_done > 0 ? place_pictures(residual, layers_done) : residual;
}

void TracingOps::multiply(const Value& x, std::span<const Target> targets,
                          std::span<Value> results) {
  for (size_t index = 0; index < targets.size(); ++index) {
    const Target& target = targets[index];
    const Value product = emit("project", {x}, target.shape_for(x),
                               {{"linear", packed(*target.linear)}, {"width", target.head_width}});
    results[index] = target.precision == Precision::residual ? centre_write(product) : product;
  }
}

Value TracingOps::project_transposed(const Value& x, const LinearSpec& linear) {
  return emit("project_transposed", {x}, shaped(linear.columns, x.heads),
              {{"linear", packed(linear)}});
}

Value TracingOps::multiply_heads(const Value& x, const LinearSpec& linear,
                                 const HookPoint& shares) {
  const PackedWeights matrix = packed(linear);
  if (!is_hooked(shares)) {
    const Value joined = emit("reshape", {x}, shaped(x.columns()));
    return centre_write(emit("project", {joined}, shaped(linear.rows), {{"linear", matrix}}));
  }
  // Hooks see what the residual is given, though the stack applies this factor only later.
  const float factor = weights_.inventory().layers[layer_].traits.residual_scale;
  Value each = centre_write(
      emit("project_each_head", {x}, shaped(linear.rows, x.heads), {{"linear", matrix}}));
  each = scale(std::move(each), factor);
  hook(shares, each);
  Value sum = scale(emit("sum_heads", {each}, shaped(linear.rows)), 1 / factor);
  if (!matrix.bias) return sum;
  return add(sum, centre_write(emit("constant", {}, sum, {{"values", *matrix.bias}})));
}

Value TracingOps::unembed(const Value& x, const LinearSpec& head) {
  const Value logits = emit("project", {x}, shaped(head.rows), {{"linear", packed(head)}});
  return adjustments_.centre_logits ? emit("centre", {logits}, logits) : logits;
}

Value TracingOps::normalize_as(Value x, const NormSpec& norm, const NormPoints& points,
                               Precision /*precision*/) {
  const Norm& resident = weights_.norm(norm);
  const Value gain = constant(resident.gain, 1, norm.width);
  const Value bias = constant(resident.bias, 1, norm.width);
  if (!is_any_hooked(points)) {
    return emit("normalize", {x, gain, bias}, x,
                {{"width", norm.width / norm.groups},
                 {"epsilon", norm.epsilon},
                 {"centres", flag(norm.centre)}});
  }
  const int64_t runs = x.columns() / norm.width;
  const Value by_run = shaped(norm.width, x.heads > 0 || runs > 1 ? runs : 0);
  Value y = emit("reshape", {x}, by_run);
  if (norm.centre) y = emit("centre", {y}, y);
  Value divisors = emit("measure_norm", {y}, shaped(1, y.heads), {{"epsilon", norm.epsilon}});
  hook(points.scale, divisors);
  y = emit("divide", {y, divisors}, y);
  hook(points.normalized, y);
  const bool folds = adjustments_.fold_norms;
  if (folds) hook(points.output, y);
  // Folded into the matrices that read it, a LayerNorm would take the mean out of an edit.
  if (folds && norm.centre) y = emit("centre", {y}, y);
  y = emit("apply_gain", {y, gain, bias}, x);
  if (!folds) hook(points.output, y);
  return y;
}

Value TracingOps::spread(const ArraySpec& array, const Value& like) {
  return emit("spread", {constant(&array), like}, shaped(array.channels));
}

Value TracingOps::soft_cap(Value x, float factor, float cap) {
  if (factor == 1 && cap == 0) return x;
  return emit("soft_cap", {x}, x, {{"factor", factor}, {"cap", cap}});
}

Value TracingOps::clamp(Value x, float low, float high) {
  return emit("clamp", {x}, x, {{"low", low}, {"high", high}});
}

Value TracingOps::scale_tokens(Value x, const Value& factors) {
  return emit("scale_tokens", {x, factors}, x);
}

Value TracingOps::activate(Nonlinearity f, Value x, const Value& up) {
  return emit("activate", {x, up}, x, {{"function", spelled(f)}});
}

Value TracingOps::slice(const Value& x, int64_t first, int64_t count, Precision /*precision*/) {
  return emit("slice_columns", {x}, shaped(count), {{"first", first}, {"count", count}});
}

Value TracingOps::join(const Value& front, const Value& back) {
  return emit("join", {front, back}, shaped(front.width + back.width, front.heads));
}

Value TracingOps::repeat_heads(const Value& x, int64_t heads, Precision /*precision*/) {
  return emit("repeat_heads", {x}, shaped(x.width, heads), {{"heads", heads}});
}

Value TracingOps::of_positions(const std::function<float(int64_t)>& f) {
  return constant(tables_.of_positions(f));
}

Value TracingOps::rotate(Value x, const RopeSpec& rope) {
  auto known =
      std::ranges::find_if(rotations_, [&](const auto& entry) { return *entry.first == rope; });
  if (known == rotations_.end()) {
    const Value table = constant(tables_.load(tables_.rows().rotations(rope), Precision::f32));
    known = rotations_.emplace(known, &rope, table);
  }
  return emit("rotate", {x, known->second}, x,
              {{"parts", rope.parts}, {"is_adjacent", flag(rope.pairing == Pairing::adjacent)}});
}

Value TracingOps::attend(const Value& q, const Value& k, const Value& v,
                         const AttentionSettings& settings, const AttentionPoints& points) {
  const KvCacheSpec& cache = *weights_.inventory().layers[layer_].kv_cache;
  if (k) {
    keys_and_values_[layer_] = {k,
                                v ? v
                                  : emit("slice_columns", {k}, shaped(cache.latent_width, k.heads),
                                         {{"first", int64_t{0}}, {"count", cache.latent_width}})};
  }
  const auto& [keys, values] = keys_and_values_.at(cache.source_layer.value_or(layer_));
  const Value visible =
      emit("find_visible", {q, mask_, settings.is_always_causal ? Value() : last_visible_}, {},
           {{"window", settings.window}});
  const Value z = shaped(cache.value_width(), q.heads);
  if (!is_hooked(points.scores) && !is_hooked(points.pattern) && settings.cap == 0 &&
      settings.sinks == nullptr)
    return emit("attend", {q, keys, values, visible}, z, {{"scale", settings.scale}});

  Value scores = emit("score_keys", {q, keys, visible}, {},
                      {{"scale", settings.scale}, {"cap", settings.cap}});
  hook(points.scores, scores);
  Value pattern = emit("softmax", {scores, constant(settings.sinks)}, {});
  hook(points.pattern, pattern);
  return emit("mix_values", {pattern, values}, z);
}

Value TracingOps::convolve(Value x, const ArraySpec& kernel, Nonlinearity f,
                           std::string_view /*state*/) {
  const Value bias = constant(weights_.array(kernel).bias, 1, kernel.channels);
  return emit("convolve", {mask_, x, constant(&kernel), bias}, x, {{"function", spelled(f)}});
}

Value TracingOps::scan(ScanInputs inputs, const ArraySpec& decay, const ArraySpec& skip,
                       std::string_view /*state*/) {
  return emit("scan",
              {mask_, inputs.x, inputs.steps, inputs.gate, inputs.b, inputs.c, constant(&decay),
               constant(&skip)},
              inputs.x);
}

Value TracingOps::linear_attention(const LinearAttentionInputs& inputs,
                                   std::string_view /*state*/) {
  return emit("linear_attention",
              {mask_, inputs.q, inputs.k, inputs.v, inputs.decay, inputs.strength,
               constant(&inputs.rates), constant(&inputs.decay_bias), constant(inputs.skip)},
              inputs.v, {{"is_tiled", flag(inputs.is_tiled)}});
}

Value TracingOps::sample_table(const LinearSpec& table, const TableSampling& sampling) {
  return input_of(tables_.sample_table(table, sampling));
}

Value TracingOps::join_squares(const Value& x, int64_t side) {
  std::vector<int64_t> places;
  std::vector<int64_t> rows;
  for (const PlacedSegment& segment : tables_.rows().live()) {
    const auto [down, across] = segment.grid;
    for (int64_t patch = 0; patch < down * across; ++patch) {
      const int64_t row = patch / across;
      const int64_t column = patch % across;
      const int64_t square = row / side * (across / side) + column / side;
      places.push_back(segment.first_row + (square * side + row % side) * side + column % side);
      rows.push_back(segment.first_row + patch);
    }
  }
  return emit("place_rows", {emit("zeros", {x}, x), x}, shaped(side * side * x.width),
              {{"places", places}, {"rows", rows}, {"adds", flag(false)}});
}

Value TracingOps::score_experts(const Value& logits, Gating gating) {
  return emit("score_experts", {logits}, logits, {{"is_softmax", flag(gating == Gating::softmax)}});
}

Choice TracingOps::choose_experts(const Value& logits, const Value& scores,
                                  const RoutingSpec& routing) {
  const Value chosen =
      emit("choose_experts", {logits, scores, constant(pointer_to(routing.selection_bias))},
           shaped(routing.active),
           {{"active", routing.active},
            {"groups", routing.groups},
            {"active_groups", routing.active_groups}});
  return {chosen,
          emit("weigh_experts", {scores, chosen, constant(pointer_to(routing.scales))}, chosen,
               {{"renormalizes", flag(routing.renormalizes)},
                {"epsilon", routing.sum_epsilon},
                {"factor", routing.factor}})};
}

Value TracingOps::mix_experts(const Value& x, const std::vector<ExpertSpec>& experts,
                              Nonlinearity f, const Choice& choice, const ExpertPoints& points) {
  std::vector<PackedWeights> gates;
  std::vector<PackedWeights> ups;
  std::vector<PackedWeights> downs;
  for (const ExpertSpec& expert : experts) {
    if (expert.gate) gates.push_back(packed(*expert.gate));
    ups.push_back(packed(expert.up));
    downs.push_back(packed(expert.down));
  }
  std::map<std::string, Instruction::Setting> settings = {{"gates", std::move(gates)},
                                                          {"ups", std::move(ups)},
                                                          {"downs", std::move(downs)},
                                                          {"function", spelled(f)}};
  if (is_hooked(points.gate)) settings["gate_hook"] = name_of(points.gate);
  if (is_hooked(points.up)) settings["up_hook"] = name_of(points.up);
  if (is_hooked(points.hidden)) settings["hidden_hook"] = name_of(points.hidden);
  return centre_write(emit("mix_experts", {x, choice.experts, choice.weights},
                           shaped(experts.front().down.rows), std::move(settings)));
}

}  // namespace bitlens
