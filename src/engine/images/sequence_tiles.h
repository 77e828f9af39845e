#pragma once

// The tiles of a sequence, which are in order and never overlap.

#include "engine/images/loaded_tower.h"
#include "engine/loaded_model.h"
#include "forward/runtime/segment.h"

namespace bitlens {

struct SeenTile : ImageTile {
  std::shared_ptr<const TileFeatures> features;  ///< Null but while its tokens are being run.
};

using SeenTiles = std::vector<SeenTile>;

/// Appends those of `tiles` that lie among the tokens from `first` up to `end`. Throws for one that
/// lies only partly there, is out of order, or was not made for this model.
void adopt_tiles(LoadedModel& model, std::span<const ImageTile> tiles, int64_t first, int64_t end,
                 SeenTiles& adopted);

/// The tile that has tokens both before `index` and from it on, or null.
const SeenTile* tile_across(const SeenTiles& tiles, int64_t index);

/// Drops the tiles beyond a sequence's first `length` tokens. Throws if that would cut one.
void cut_tiles(SeenTiles& tiles, int64_t length);

/// Of `length` tokens that two sequences share, how many come before any tile that differs or that
/// `length` would cut.
int64_t length_with_same_tiles(const SeenTiles& one, const SeenTiles& other, int64_t length);

/// What a segment needs to know of its sequence's tiles. It must outlive the step.
class SegmentTiles {
 public:
  /// Makes `segment` point into this. The tiles that it overlaps have their features.
  SegmentTiles(const LoadedModel& model, const SeenTiles& tiles, Segment& segment);
  SegmentTiles(const SegmentTiles&) = delete;
  SegmentTiles& operator=(const SegmentTiles&) = delete;

 private:
  void add_grid_positions(const SeenTiles& tiles, Segment& segment);

  std::vector<Token> ids_;
  std::vector<GivenEmbeddings> embeddings_;
  std::vector<int64_t> positions_;
  std::vector<GridCell> cells_;
  std::vector<int64_t> last_visible_;
};

}  // namespace bitlens
