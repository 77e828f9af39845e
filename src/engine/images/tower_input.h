#pragma once

#include <deque>

#include "engine/images/sequence_tiles.h"

namespace bitlens {

/// Tiles as one step of a tower, each padded to the patches of the largest.
class TowerInput {
 public:
  TowerInput(const VisionSpec& spec, std::span<SeenTile* const> tiles);
  TowerInput(const TowerInput&) = delete;
  TowerInput& operator=(const TowerInput&) = delete;

  int64_t tokens = 0;             ///< Of the largest tile.
  std::vector<float> pixels;      ///< `[tiles, patches, pixel values]`
  std::vector<Segment> segments;  ///< Without caches. They point into this.

 private:
  std::vector<int64_t> positions_;
  std::deque<std::vector<GridCell>> cells_;
  std::deque<std::vector<int64_t>> last_visible_;
};

}  // namespace bitlens
