#pragma once

#include <list>

#include "generate/scheduler/job.h"

namespace bitlens {

/// Finished sequences, kept for the prompts that start as they do. Sequences that were steered
/// differently have nothing in common.
class PrefixCache {
 public:
  PrefixCache(Driver& driver, int64_t most_sequences);

  void keep(std::unique_ptr<Sequence> sequence);

  /// Drops the least recently used until it takes `bytes` or fewer.
  void shrink_to(uint64_t bytes);

  uint64_t bytes() const { return bytes_; }

  /// Whether `job` would save work by waiting until another has got further with its prompt.
  bool should_wait(const Job& job, const Jobs& running) const;

  /// A sequence with the job's tokens, of which as many are done as this cache or a running job
  /// holds. With this cache, it takes `room` bytes or fewer.
  std::unique_ptr<Sequence> sequence_for(const Job& job, const Jobs& running, uint64_t room);

 private:
  using Kept = std::list<std::unique_ptr<Sequence>>;

  struct Match {
    const Sequence* sequence = nullptr;
    int64_t length = 0;
  };

  Match best_match(const Job& job, const Jobs& running) const;
  std::unique_ptr<Sequence> remove(Kept::iterator place);

  Driver& driver_;
  int64_t most_sequences_;
  Kept kept_;  ///< The most recently used first.
  uint64_t bytes_ = 0;
};

}  // namespace bitlens
