#pragma once

#include <map>

#include "base/os/fork.h"
#include "base/os/memory.h"

namespace bitlens {

/// Hands out host memory, and keeps what comes back for the next request of that size. Touching new
/// pages takes longer than copying an activation into them.
///
/// It lets kept blocks go before it takes new ones, so it never raises the peak.
class Recycler : public std::enable_shared_from_this<Recycler> {
 public:
  explicit Recycler(size_t most_kept_bytes) : most_kept_bytes_(most_kept_bytes) {}

  /// The memory holds anything at first. It may outlive the recycler, and be freed on any thread.
  Memory allocate(size_t bytes);

  size_t kept_bytes();

 private:
  Memory reuse_or_make_room(size_t bytes);
  void take_back(size_t bytes, Memory block);

  const size_t most_kept_bytes_;
  BriefMutex mutex_;
  std::multimap<size_t, Memory> kept_;
  size_t kept_bytes_ = 0;
  size_t lent_bytes_ = 0;
  size_t peak_bytes_ = 0;
};

}  // namespace bitlens
