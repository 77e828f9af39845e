#pragma once

#include "base/os/fork.h"
#include "base/recycler.h"
#include "bitlens/model.h"
#include "engine/images/loaded_tower.h"
#include "forward/runtime/resident_adapter.h"
#include "model/module_index.h"
#include "model/site_index.h"
#include "model/weights.h"

namespace bitlens {

/// A spec's weights on a back end: all that drivers share.
struct LoadedModel {
  /// `source` names the checkpoint in messages. `described` must outlive this. Unset,
  /// `options.dtype` is f32. With a `host`, it shares that one's back end, and so its threads; a
  /// draft head also borrows its embedding and head.
  LoadedModel(std::string source, const ModelSpec& described, const StoredWeights& stored,
              const LoadOptions& options, const LoadedModel* host = nullptr);

  std::string path;
  const ModelSpec& spec;
  ModelInfo info;
  std::shared_ptr<Backend> backend;
  Weights weights;
  /// For the activations and logits that hooks and callers are given.
  std::shared_ptr<Recycler> host_memory;
  /// Held during a step. It is recursive so that a hook may feed another session of the model.
  std::shared_ptr<LongMutex> shared_mutex;
  LongMutex& backend_mutex = *shared_mutex;
  std::unique_ptr<LoadedModel> draft_head;         ///< Null unless it was asked for, and is there.
  std::shared_ptr<const ResidentAdapter> adapter;  ///< That of LoadOptions::lora, or null.

  const Inventory& inventory() const { return weights.inventory(); }
  const SiteIndex& sites() { return index_in(site_index_); }
  const ModuleIndex& modules() { return index_in(module_index_); }

  /// Describes the checkpoint's vision tower. That it has none, or an unknown one, is an error only
  /// in tower(), unless `options` names an mmproj.
  void find_tower(const Checkpoint& checkpoint, const LoadOptions& options);

  /// Throws, saying why, if the model cannot see.
  LoadedTower& tower() const;

  /// The most tokens of a sequence's step: the batch size, or a tile that must run whole.
  int64_t longest_step() const;

  /// Throws unless there is room for `bytes`, which the keys and values of `tokens` tokens take.
  void check_cache_room(uint64_t bytes, int64_t tokens) const;

  /// Throws unless all the logits of the token at `position` are finite.
  void check_logits(std::span<const float> logits, int64_t position, bool has_hooks) const;

 private:
  template <class Index>
  const Index& index_in(std::optional<Index>& index) {
    const std::lock_guard lock(index_mutex_);
    return index ? *index : index.emplace(spec);
  }

  std::unique_ptr<LoadedTower> tower_;
  std::string why_no_tower_ = "this model takes only text";
  uint64_t room_for_caches_ = 0;  ///< What the weights leave of the device's memory, and any swap.
  BriefMutex index_mutex_;        ///< Guards the indexes, each of which is made on first use.
  std::optional<SiteIndex> site_index_;
  std::optional<ModuleIndex> module_index_;
};

/// It lives as long as any copy of `model`.
LoadedModel& loaded_part(const Model& model);

}  // namespace bitlens
