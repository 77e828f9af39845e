#include "engine/images/tower_runner.h"

#include <algorithm>
#include <numeric>

namespace bitlens {
namespace {

/// One tile as a step's segment needs it.
struct TilePatches {
  TilePatches(const Image& image, int64_t side, int64_t padded)
      : grid{image.height / side, image.width / side}, cells(padded), last_visible(padded) {
    const int64_t count = grid.rows * grid.columns;
    for (int64_t patch = 0; patch < padded; ++patch) {
      if (patch < count) cells[patch] = {patch / grid.columns, patch % grid.columns};
      last_visible[patch] = std::max(patch, count - 1);
    }
  }

  GridSize grid;
  std::vector<GridCell> cells;
  std::vector<int64_t> last_visible;
};

/// Writes `[patches, format.width()]`, with the patches by rows.
void write_patches(const Image& image, const PixelFormat& format, float* rows) {
  const int64_t side = format.patch;
  const int64_t across = image.width / side;
  const int64_t step = format.index(0, 0, 0, 1);
  for (int64_t y = 0; y < image.height; ++y) {
    for (int64_t patch = 0; patch < across; ++patch) {
      const uint8_t* from = &image.pixels[3 * (y * image.width + patch * side)];
      float* row = rows + (y / side * across + patch) * format.width();
      for (int64_t plane = 0; plane < 3 * format.frames; ++plane) {
        const int64_t channel = plane % 3;
        float* to = row + format.index(channel, plane / 3, y % side, 0);
        for (int64_t x = 0; x < side; ++x)
          to[x * step] = format.levels[channel][from[3 * x + channel]];
      }
    }
  }
}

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
  int64_t tokens = 0;
  for (const SeenTile* tile : tiles) tokens = std::max(tokens, tile->tokens());
  const int64_t padded = tokens * spec.tower.projector.side * spec.tower.projector.side;
  SequenceCache cache(tower_.inventory(), *model_.backend,
                      {.dtype = model_.info.kv_dtype,
                       .context = padded,
                       .batch_size = padded,
                       .ungroups_queries = ops_.options().ungroup_queries,
                       .is_for_one_step = true});
  const std::vector<int64_t> positions(padded);
  std::vector<float> pixels(tiles.size() * padded * spec.pixels.width());
  std::vector<TilePatches> patches;
  patches.reserve(tiles.size());
  std::vector<Segment> segments;
  for (const SeenTile* tile : tiles) {
    write_patches(*tile->pixels, spec.pixels,
                  &pixels[patches.size() * padded * spec.pixels.width()]);
    const TilePatches& own = patches.emplace_back(*tile->pixels, spec.pixels.patch, padded);
    segments.push_back({.cache = &cache,
                        .tokens = padded,
                        .outputs = padded,
                        .positions = positions,
                        .cells = own.cells,
                        .grid = own.grid,
                        .last_visible = own.last_visible});
  }
  ops_.begin_step(segments, true);
  std::vector<Array> levels;
  for (const Value& level : run_tower(ops_, spec.tower, ops_.load(pixels, Precision::activation)))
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
