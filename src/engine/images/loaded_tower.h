#pragma once

#include <atomic>
#include <list>

#include "base/os/fork.h"
#include "families/towers/vision_spec.h"
#include "model/site_index.h"
#include "model/weights.h"

namespace bitlens {

/// What the names of a tower's activations start with.
constexpr std::string_view kTowerPrefix = "vision.";

/// What a tower makes of a tile: see GivenEmbeddings::levels.
using TileFeatures = std::vector<Array>;

/// Whether two tiles have the same pixels.
bool look_alike(const ImageTile& one, const ImageTile& other);

/// A model's vision tower. Its weights stay in their files until a picture comes. What changes it
/// needs the back end's mutex.
class LoadedTower {
 public:
  /// Throws, saying why, if the model cannot see.
  LoadedTower(const Checkpoint& model, const ModelSpec& decoder, const LoadOptions& options);

  const VisionSpec& spec() const { return spec_; }
  const Inventory& inventory() const { return inventory_; }
  const SiteIndex& sites() const { return sites_; }
  int64_t most_tokens() const { return most_tokens_; }

  /// Loads them on the first call. Throws if their files have changed since the model was loaded.
  const Weights& weights(Backend& backend);

  bool is_loaded() const { return is_loaded_; }

  /// The features of a recent tile that looks like this one, or null.
  std::shared_ptr<const TileFeatures> recall(const ImageTile& tile);
  void remember(const ImageTile& tile, std::shared_ptr<const TileFeatures> features);

 private:
  struct Remembered {
    ImageTile tile;
    std::shared_ptr<const TileFeatures> features;
    size_t bytes = 0;
  };

  /// The size and time of each file that holds weights.
  std::string stamp_of_files() const;

  std::filesystem::path model_;
  std::filesystem::path mmproj_;  ///< Empty if the tower is in the model's own files.
  std::string stamp_;
  std::string recipe_;
  int64_t most_tokens_;
  VisionSpec spec_;
  Inventory inventory_;
  SiteIndex sites_;
  std::optional<Weights> weights_;
  std::atomic<bool> is_loaded_ = false;
  BriefMutex recent_mutex_;       ///< So that a forked child never finds the list half changed.
  std::list<Remembered> recent_;  ///< The most recently used first.
};

}  // namespace bitlens
