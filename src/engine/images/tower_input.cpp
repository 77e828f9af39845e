#include "engine/images/tower_input.h"

#include <algorithm>

namespace bitlens {
namespace {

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

}  // namespace

TowerInput::TowerInput(const VisionSpec& spec, std::span<SeenTile* const> tiles) {
  for (const SeenTile* tile : tiles) tokens = std::max(tokens, tile->tokens());
  const int64_t padded = tokens * spec.tower.projector.side * spec.tower.projector.side;
  positions_.resize(padded);
  pixels.resize(tiles.size() * padded * spec.pixels.width());
  for (const SeenTile* tile : tiles) {
    const Image& image = *tile->pixels;
    write_patches(image, spec.pixels, &pixels[segments.size() * padded * spec.pixels.width()]);
    const GridSize grid{image.height / spec.pixels.patch, image.width / spec.pixels.patch};
    const int64_t count = grid.rows * grid.columns;
    std::vector<GridCell>& cells = cells_.emplace_back(padded);
    std::vector<int64_t>& last_visible = last_visible_.emplace_back(padded);
    for (int64_t patch = 0; patch < padded; ++patch) {
      if (patch < count) cells[patch] = {patch / grid.columns, patch % grid.columns};
      last_visible[patch] = std::max(patch, count - 1);
    }
    segments.push_back({.tokens = padded,
                        .outputs = padded,
                        .positions = positions_,
                        .cells = cells,
                        .grid = grid,
                        .last_visible = last_visible});
  }
}

}  // namespace bitlens
