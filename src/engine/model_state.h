#pragma once

#include <mutex>

#include "base/os/fork.h"
#include "base/os/system.h"
#include "base/recycler.h"
#include "bitlens/model.h"
#include "model/hook_points.h"
#include "model/module_index.h"
#include "model/weights.h"

namespace bitlens {

/// Tokens whose logits are computed together; with a large vocabulary, each takes half a megabyte.
constexpr int64_t kLogitRows = 48;

struct Model::State {
  std::filesystem::path path;
  ModelSpec spec;
  ModelInfo info;
  std::unique_ptr<Backend> backend;
  std::unique_ptr<const Weights> weights;
  uint64_t room_for_caches = 0;  ///< What the weights leave of the device's memory, and any swap.
  /// For the activations and logits that hooks and callers are given.
  std::shared_ptr<Recycler> host_memory = std::make_shared<Recycler>(physical_memory() / 16);
  /// Held during a step. It is recursive so that a hook may feed another session of the model.
  LongMutex backend_mutex;

  /// Guards the rest, each of which is made on first use.
  BriefMutex lazy_mutex;
  std::optional<Tokenizer> tokenizer;
  bool has_read_chat_template = false;
  std::optional<ChatTemplate> chat_template;
  std::optional<SiteIndex> site_index;
  std::optional<ModuleIndex> module_index;

  const SiteIndex& sites() { return index_in(site_index); }
  const ModuleIndex& modules() { return index_in(module_index); }

  /// Throws unless there is room for `bytes`, which the keys and values of `tokens` tokens take.
  void check_cache_room(uint64_t bytes, int64_t tokens) const;

  /// Throws unless all the logits of the token at `position` are finite.
  void check_logits(std::span<const float> logits, int64_t position, bool has_hooks) const;

 private:
  template <class Index>
  const Index& index_in(std::optional<Index>& index) {
    const std::lock_guard lock(lazy_mutex);
    return index ? *index : index.emplace(spec);
  }
};

}  // namespace bitlens
