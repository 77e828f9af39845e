#include "engine/images/tower_runner.h"

#include "engine/images/tower_input.h"

namespace bitlens {
namespace {

ResidentModel resident_tower(LoadedModel& model) {
  const DType dtype = model.info.dtype;
  LoadedTower& tower = model.tower();
  return {tower.weights(*model.backend), *model.backend, *model.host_memory, dtype,
          tower.spec().tower.stack.residual_dtype(dtype)};
}

}  // namespace

TowerRunner::TowerRunner(LoadedModel& model, const HookOptions& options)
    : model_(model), tower_(model.tower()), ops_(resident_tower(model), options, {}) {}

void TowerRunner::encode(std::span<SeenTile* const> tiles) {
  if (!ops_.hooks().empty()) return run(tiles);
  for (SeenTile* tile : tiles) {
    tile->features = tower_.recall(*tile);
    if (tile->features) continue;
    run({&tile, 1});
    tower_.remember(*tile, tile->features);
  }
}

void TowerRunner::run(std::span<SeenTile* const> tiles) {
  const VisionSpec& spec = tower_.spec();
  TowerInput input(spec, tiles);
  const int64_t tokens = input.tokens;
  const int64_t padded = input.segments.front().tokens;
  SequenceCache cache(tower_.inventory(), *model_.backend,
                      {.dtype = model_.info.kv_dtype,
                       .context = padded,
                       .batch_size = padded,
                       .ungroups_queries = ops_.options().ungroup_queries,
                       .is_for_one_step = true});
  for (Segment& segment : input.segments) segment.cache = &cache;
  ops_.begin_step(input.segments, true);
  std::vector<Array> levels;
  for (const Value& level :
       run_tower(ops_, spec.tower, ops_.load(input.pixels, Precision::activation)))
    levels.push_back(ops_.fetch(level));
  ops_.end_step();

  const int64_t width = model_.spec.width();
  for (size_t index = 0; index < tiles.size(); ++index) {
    TileFeatures features = levels;
    for (Array& level : features) {
      level.shape = {tiles[index]->tokens(), width};
      level.values = level.values.subspan(index * tokens * width, tiles[index]->tokens() * width);
    }
    tiles[index]->features = std::make_shared<const TileFeatures>(std::move(features));
  }
}

}  // namespace bitlens
