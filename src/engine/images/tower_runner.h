#pragma once

#include "engine/images/sequence_tiles.h"
#include "forward/runtime/backend_ops.h"

namespace bitlens {

/// Runs a model's tower for one Driver, with that one's hooks. Its caller holds the back end's
/// mutex.
class TowerRunner {
 public:
  /// Loads the tower's weights if need be. Throws if the model cannot see.
  TowerRunner(LoadedModel& model, const HookOptions& options);

  /// Gives each tile its features. Without hooks, tiles run one at a time, unless the model has
  /// seen them lately. With hooks they run together, each padded to the patches of the largest.
  void encode(std::span<SeenTile* const> tiles);

  BackendOps& ops() { return ops_; }

 private:
  void run(std::span<SeenTile* const> tiles);

  LoadedModel& model_;
  LoadedTower& tower_;
  BackendOps ops_;
};

}  // namespace bitlens
