#pragma once

#include "backends/backend.h"

namespace bitlens {

/// One layer's keys and values for one sequence. With a window, it is a ring.
class KvCache {
 public:
  /// It holds up to `shape.capacity` positions, and takes memory as reserve() asks for it.
  KvCache(Backend& backend, const KvStore& shape, int64_t window);

  const KvStore& store() const { return store_; }
  int64_t full_capacity() const { return full_capacity_; }
  bool has_window() const { return window_ > 0; }

  /// Makes room for a sequence of `length` tokens.
  void reserve(int64_t length);

  /// Whether it still has the keys that a token at `position` sees, after tokens up to `reach`.
  bool can_resume(int64_t position, int64_t reach) const;

  /// Copies what a token at `position` needs from `other`, which has had tokens up to `reach`.
  void copy_from(const KvCache& other, int64_t position, int64_t reach);

  /// The memory that it takes once it has room for `length` tokens.
  uint64_t bytes(int64_t length) const { return backend_->cache_bytes(grown(length)); }

  /// The part of that which `length` tokens fill.
  uint64_t filled_bytes(int64_t length) const;

  /// Another of this shape, with nothing in it.
  KvCache blank() const;

 private:
  KvStore grown(int64_t length) const;
  void copy_start(const KvStore& from, const KvStore& to, int64_t positions);

  Backend* backend_;
  KvStore store_;
  int64_t full_capacity_;
  int64_t window_;
  Memory memory_;
};

}  // namespace bitlens
