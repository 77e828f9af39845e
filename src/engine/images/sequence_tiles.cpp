#include "engine/images/sequence_tiles.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace bitlens {
namespace {

bool fits_tower(const ImageTile& tile, const VisionSpec& spec) {
  const Image* image = tile.pixels.get();
  const auto is_size = [](int64_t size) { return size > 0 && size <= Image::kMostPixels; };
  return image != nullptr && is_size(tile.rows) && is_size(tile.columns) &&
         image->width == tile.columns * spec.token_side() &&
         image->height == tile.rows * spec.token_side() &&
         image->width <= Image::kMostPixels / image->height &&
         std::ssize(image->pixels) == 3 * image->width * image->height &&
         (spec.most_tile_tokens == 0 || tile.tokens() <= spec.most_tile_tokens);
}

bool has_grid_positions(const Inventory& inventory) {
  return std::ranges::any_of(inventory.layers, [](const LayerInventory& layer) {
    return layer.rope != nullptr && !layer.rope->axes.empty();
  });
}

}  // namespace

void adopt_tiles(LoadedModel& model, std::span<const ImageTile> tiles, int64_t first, int64_t end,
                 SeenTiles& adopted) {
  for (const ImageTile& tile : tiles) {
    if (!fits_tower(tile, model.tower().spec())) fail("a picture was not prepared for this model");
    if (tile.first >= end || tile.end() <= first) continue;
    if (tile.first < first || tile.end() > end) {
      fail("the tokens from {} to {} stand for a picture, and must be run together", tile.first,
           tile.end() - 1);
    }
    if (!adopted.empty() && tile.first < adopted.back().end())
      fail("the tiles of pictures overlap, or are out of order, at token {}", tile.first);
    adopted.push_back({tile});
  }
}

const SeenTile* tile_across(const SeenTiles& tiles, int64_t index) {
  const auto found = std::ranges::upper_bound(tiles, index, {}, &SeenTile::end);
  return found != tiles.end() && found->first < index ? &*found : nullptr;
}

void cut_tiles(SeenTiles& tiles, int64_t length) {
  if (const SeenTile* tile = tile_across(tiles, length)) {
    fail("cannot cut at {}: the tokens from {} to {} stand for a picture", length, tile->first,
         tile->end() - 1);
  }
  std::erase_if(tiles, [&](const SeenTile& tile) { return tile.first >= length; });
}

int64_t length_with_same_tiles(const SeenTiles& one, const SeenTiles& other, int64_t length) {
  const auto [own, others] =
      std::ranges::mismatch(one, other, [&](const SeenTile& left, const SeenTile& right) {
        return left.first == right.first && left.end() <= length && look_alike(left, right);
      });
  if (own != one.end()) length = std::min(length, own->first);
  return others != other.end() ? std::min(length, others->first) : length;
}

SegmentTiles::SegmentTiles(const LoadedModel& model, const SeenTiles& tiles, Segment& segment)
    : ids_(segment.ids.begin(), segment.ids.end()) {
  for (const SeenTile& tile : tiles) {
    const int64_t from = std::max<int64_t>(tile.first - segment.first, 0);
    const int64_t to = std::min(tile.end() - segment.first, segment.tokens);
    if (from >= to) continue;
    embeddings_.push_back({tile.first, *tile.features});
    if (!ids_.empty()) std::fill(ids_.begin() + from, ids_.begin() + to, model.spec.image_filler);
    if (!model.spec.sees_tiles_both_ways) continue;
    if (last_visible_.empty()) {
      last_visible_.resize(segment.tokens);
      std::iota(last_visible_.begin(), last_visible_.end(), segment.first);
    }
    std::fill(last_visible_.begin() + from, last_visible_.begin() + to, tile.end() - 1);
  }
  segment.ids = ids_;
  segment.embeddings = embeddings_;
  segment.last_visible = last_visible_;
  if (has_grid_positions(model.inventory())) add_grid_positions(tiles, segment);
}

/// A tile's tokens share one position, to which RoPE adds their rows and columns. The text after it
/// goes on from the largest such sum.
void SegmentTiles::add_grid_positions(const SeenTiles& tiles, Segment& segment) {
  auto tile = tiles.begin();
  int64_t next = 0;
  for (int64_t index = 0; index < segment.first + segment.tokens; ++index) {
    int64_t position = next;
    GridCell cell;
    if (tile != tiles.end() && index >= tile->first) {
      cell = {(index - tile->first) / tile->columns, (index - tile->first) % tile->columns};
      if (index + 1 == tile->end()) {
        next += std::max(tile->rows, tile->columns);
        ++tile;
      }
    } else if (segment.mask.empty() || segment.mask[index] != 0) {
      ++next;
    }
    if (index < segment.first) continue;
    positions_.push_back(position);
    cells_.push_back(cell);
  }
  segment.positions = positions_;
  segment.cells = cells_;
}

}  // namespace bitlens
