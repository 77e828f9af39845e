#pragma once

#include <functional>
#include <future>
#include <list>

namespace bitlens::server {

/// A thread for each request that has been received whole and is being answered. One thread at a
/// time uses it, and destroying it waits for them all.
class Workers {
 public:
  explicit Workers(size_t most) : most_(most) {}

  /// Throws an ApiError if no more can run.
  void start(std::function<void()> work);

 private:
  size_t most_;
  std::list<std::future<void>> running_;
};

}  // namespace bitlens::server
