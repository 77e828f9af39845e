#include "model/walk.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

namespace bitlens {

std::string Walk::full_name(std::string_view module) const {
  return layer_ == kNoLayer ? std::string(module) : fmt::format("blocks.{}.{}", layer_, module);
}

void Walk::alias(std::string_view module, const LinearSpec& linear) {
  const ModuleInfo info{full_name(module), ModuleInfo::Kind::matrix, linear.rows, linear.columns,
                        linear.has_bias};
  found_.modules.push_back({info, &linear});
}

void Walk::add_projection(std::span<const Plane> planes, double share, std::string_view within) {
  ProjectionSpec projection{.share = share, .stage = stage_};
  if (layer_ != kNoLayer) projection.layer = layer_;
  for (const Plane& plane : planes) {
    if (plane.linear == nullptr) continue;
    projection.planes.push_back({plane.role, plane.linear});
    alias(fmt::format("{}{}", within, plane.module), *plane.linear);
    for (const LimitsSpec* limits :
         {pointer_to(plane.linear->input_limits), pointer_to(plane.linear->output_limits)}) {
      if (limits != nullptr)
        found_.arrays.insert(found_.arrays.end(), {&limits->low, &limits->high});
    }
  }
  if (!projection.planes.empty())
    (within.empty() ? found_.projections : routed_).push_back(std::move(projection));
}

void Walk::projection(std::initializer_list<Plane> planes) { add_projection(planes, 1); }

void Walk::table(const Plane& table) { add_projection({&table, 1}, 0); }

void Walk::experts(std::string_view module, const LinearSpec& router,
                   const std::vector<ExpertSpec>& experts, int64_t active) {
  const Plane routing{"router", "router", &router};
  add_projection({&routing, 1}, 1, fmt::format("{}.", module));
  const double share = static_cast<double>(active) / static_cast<double>(experts.size());
  for (size_t number = 0; number < experts.size(); ++number) {
    const ExpertSpec& expert = experts[number];
    const std::string within = fmt::format("{}.experts.{}.", module, number);
    const Plane first[] = {{"gate", "expert_gate", pointer_to(expert.gate)},
                           {"in", "expert_up", &expert.up}};
    const Plane second{"out", "expert_down", &expert.down};
    add_projection(first, share, within);
    add_projection({&second, 1}, share, within);
  }
  found_.expert_sets.push_back(&experts);
  layer().traits.experts = std::ssize(experts);
  layer().traits.active_experts = active;
  layer().mlp_width = experts.front().up.rows;
}

void Walk::norm(std::string_view module, const NormSpec& norm, const NormPoints& norm_points) {
  const auto kind = norm.centre ? ModuleInfo::Kind::layer_norm : ModuleInfo::Kind::rms_norm;
  found_.norms.push_back(&norm);
  found_.modules.push_back(
      {{full_name(module), kind, 1, norm.width, norm.has_bias, norm.epsilon}, nullptr, &norm});
  points({norm_points.scale, norm_points.normalized, norm_points.output});
}

void Walk::norm(std::string_view module, const std::optional<NormSpec>& norm,
                const NormPoints& norm_points) {
  if (norm) this->norm(module, *norm, norm_points);
}

void Walk::rope(const RopeSpec& rope) {
  layer().rope = &rope;
  layer().traits.rotary_width = 2 * std::ssize(rope.frequencies);
}

void Walk::points(std::initializer_list<HookPoint> points) {
  for (const HookPoint& point : points) {
    if (!point.name.empty()) found_.points.push_back({layer_, point});
  }
}

void Walk::points(const ExpertPoints& points, int64_t experts) {
  for (const HookPoint& point : {points.gate, points.up, points.hidden})
    if (!point.name.empty()) found_.points.push_back({layer_, point, experts});
}

void Walk::projection_output(std::string_view role, const HookPoint& point) {
  layer().projection_outputs.push_back({role, point, branch_});
}

void Walk::add_state(std::string_view name) {
  found_.last_state = {layer_, name};
  projections_before_state_ = found_.projections.size();
}

void Walk::kv_cache(const KvCacheSpec& cache) {
  layer().kv_cache = cache;
  layer().head_width = cache.head_width;
  layer().traits.heads = cache.heads;
  layer().traits.kv_heads = cache.kv_heads;
  layer().traits.window = cache.window;
  if (!cache.source_layer) add_state({});
}

void Walk::recurrent_state(std::string_view name, int64_t rows, int64_t columns) {
  found_.recurrent_states.push_back({{layer_, name}, rows, columns, stage_});
  add_state(name);
}

std::string_view to_string(Nonlinearity f) {
  switch (f) {
    case Nonlinearity::silu: return "silu";
    case Nonlinearity::gelu_tanh: return "gelu_tanh";
    case Nonlinearity::gelu_erf: return "gelu_erf";
    case Nonlinearity::sigmoid: return "sigmoid";
    case Nonlinearity::identity: return "identity";
    case Nonlinearity::clamped_silu: return "clamped_silu";
    case Nonlinearity::relu_squared: return "relu_squared";
    case Nonlinearity::relu: break;
  }
  return "relu";
}

void Walk::nonlinearity(Nonlinearity f) { layer().traits.nonlinearity = to_string(f); }

void Walk::branch(const Branch& branch) {
  const BranchNames& names = branch.block.names();
  layer().traits.is_parallel |= branch.is_parallel;
  layer().traits.residual_scale = branch.factor;
  if (branch_ > 0 && !branch.is_parallel && !names.residual.name.empty()) {
    points({names.residual});
    projection_input(names.residual);
  }
  points({names.input});
  for (const HookPoint& point : branch.block.head_inputs()) points({point});
  norm(names.norm, branch.norm, names.norm_points);
  stage("other");
  branch.block.walk(*this);
  std::ranges::move(routed_, std::back_inserter(found_.projections));
  routed_.clear();
  norm(names.post_norm, branch.post_norm, names.post_norm_points);
  points({names.output});
  norm(names.norm, branch.sum_norm, names.norm_points);
}

void Walk::stack(const StackSpec& stack) {
  for (layer_ = 0; layer_ < std::ssize(stack.layers); ++layer_) {
    const LayerSpec& spec = stack.layers[layer_];
    found_.layers.emplace_back();
    points({kResidPrePoint});
    projection_input(kResidPrePoint);
    for (branch_ = 0; branch_ < spec.branches.size(); ++branch_) branch(spec.branches[branch_]);
    if (spec.output_scale) array(*spec.output_scale);
    points({kResidPostPoint});
  }
  layer_ = kNoLayer;
}

Inventory Walk::finish() && {
  for (size_t index = 0; index < projections_before_state_; ++index)
    found_.projections[index].feeds_state = true;
  return std::move(found_);
}

}  // namespace bitlens
