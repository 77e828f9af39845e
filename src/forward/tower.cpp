#include "forward/tower.h"

#include "forward/stack.h"
#include "model/walk.h"

namespace bitlens {
namespace {

constexpr HookPoint kPixelsPoint{"hook_pixels"};
constexpr HookPoint kMergedPoint{"projector.hook_in"};
constexpr HookPoint kTokensPoint{"projector.hook_out"};
constexpr HookPoint kDeepTokensPoint{"projector.hook_deep_out"};
constexpr NormPoints kTowerNormPoints{kFinalNormPoints.scale, kFinalNormPoints.normalized};

Value normalize_if(Ops& ops, Value x, const std::optional<NormSpec>& norm, Precision precision) {
  return norm ? ops.normalize(std::move(x), *norm, {}, precision) : x;
}

Value embed_patches(Ops& ops, const PatchEmbedding& spec, Value pixels) {
  ops.hook(kPixelsPoint, pixels);
  pixels = normalize_if(ops, std::move(pixels), spec.input_norm, Precision::activation);
  Value x = ops.project(pixels, spec.projection, Precision::residual);
  if (spec.second_frame)
    x = ops.add(std::move(x), ops.project(pixels, *spec.second_frame, Precision::residual));
  x = normalize_if(ops, std::move(x), spec.product_norm, Precision::residual);
  ops.hook(kEmbedPoint, x);
  Value positions = ops.sample_table(spec.positions, spec.sampling);
  ops.hook(kPositionsPoint, positions);
  return normalize_if(ops, ops.add(std::move(x), positions), spec.output_norm, Precision::residual);
}

Value merge_squares(Ops& ops, const ProjectorSpec& spec, const Value& patches) {
  Value x = ops.join_squares(patches, spec.side);
  if (spec.averages) {
    const int64_t count = spec.side * spec.side;
    Value sum = ops.slice(x, 0, patches.width, Precision::f32);
    for (int64_t patch = 1; patch < count; ++patch) {
      sum = ops.add(std::move(sum),
                    ops.slice(x, patch * patches.width, patches.width, Precision::f32));
    }
    x = ops.scale(std::move(sum), spec.factor / static_cast<float>(count));
  }
  if (const Standardization* by = pointer_to(spec.standardization)) {
    const Value centred = ops.add(ops.scale(ops.spread(by->bias, x), -1), x);
    x = ops.activate(Nonlinearity::identity, ops.spread(by->scale, x), centred);
  }
  return x;
}

Value project_squares(Ops& ops, const ProjectorSpec& spec, Value x) {
  x = normalize_if(ops, std::move(x), spec.norm, Precision::activation);
  if (!spec.second) return ops.project(x, spec.first, Precision::fine);
  const Value hidden = ops.activate(Nonlinearity::gelu_erf, ops.project(x, spec.first), {});
  return ops.project(hidden, *spec.second, Precision::fine);
}

void walk_projector(Walk& walk, const ProjectorSpec& spec) {
  walk.stage("projector");
  if (spec.standardization) {
    walk.array(spec.standardization->bias);
    walk.array(spec.standardization->scale);
  }
  walk.norm("projector.norm", spec.norm);
  walk.projection({{"projector.in", "projector", &spec.first}});
  walk.projection({{"projector.out", "projector", pointer_to(spec.second)}});
}

}  // namespace

Inventory take_inventory(const TowerSpec& spec) {
  const PatchEmbedding& embedding = spec.embedding;
  Walk walk;
  walk.stage("embedding");
  walk.norm("embed.input_norm", embedding.input_norm);
  walk.projection({{"embed", "patches", &embedding.projection}});
  walk.projection({{"embed.second_frame", "patches", pointer_to(embedding.second_frame)}});
  walk.norm("embed.norm", embedding.product_norm);
  walk.table({"pos_embed", "positions", &embedding.positions});
  walk.norm("embed.output_norm", embedding.output_norm);
  walk.points({kPixelsPoint, kEmbedPoint, kPositionsPoint});
  walk.stack(spec.stack);
  walk.norm("ln_final", spec.final_norm, kTowerNormPoints);
  walk_projector(walk, spec.projector);
  walk.points({kMergedPoint, kTokensPoint});
  for (const auto& [layer, projector] : spec.deep_projectors) walk_projector(walk, projector);

  Inventory inventory = std::move(walk).finish();
  for (const auto& [layer, projector] : spec.deep_projectors) {
    const auto last = std::ranges::find(inventory.points.rbegin(), inventory.points.rend(), layer,
                                        &PlacedPoint::layer);
    inventory.points.insert(last.base(), {layer, kDeepTokensPoint});
  }
  return inventory;
}

std::vector<Value> run_tower(Ops& ops, const TowerSpec& spec, Value pixels) {
  std::vector<Value> levels(1);
  Value residual = embed_patches(ops, spec.embedding, std::move(pixels));
  int64_t done = 0;
  for (const auto& [layer, projector] : spec.deep_projectors) {
    residual = run_stack(ops, spec.stack, done, layer + 1, std::move(residual));
    done = layer + 1;
    ops.enter_layer(layer);
    levels.push_back(project_squares(ops, projector, merge_squares(ops, projector, residual)));
    ops.hook(kDeepTokensPoint, levels.back());
  }
  residual = run_stack(ops, spec.stack, done, std::ssize(spec.stack.layers), std::move(residual));
  if (spec.final_norm)
    residual = ops.normalize(std::move(residual), *spec.final_norm, kTowerNormPoints);
  Value merged = merge_squares(ops, spec.projector, residual);
  ops.hook(kMergedPoint, merged);
  levels[0] = project_squares(ops, spec.projector, std::move(merged));
  ops.hook(kTokensPoint, levels[0]);
  return levels;
}

}  // namespace bitlens
