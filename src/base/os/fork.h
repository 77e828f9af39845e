#pragma once

// fork() copies all of a process's memory, but only the calling thread. These types keep locks and
// threads usable in the child.

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

namespace bitlens {

/// While it lives, calls `repair` in each forked child, before fork() returns there. Declare it
/// after the members that it repairs.
class AfterFork {
 public:
  explicit AfterFork(std::function<void()> repair);
  AfterFork(const AfterFork&) = delete;
  AfterFork& operator=(const AfterFork&) = delete;
  ~AfterFork();

 private:
  std::list<std::function<void()>>::iterator place_;
};

/// Makes `object` anew without destroying it, as a child must for what an absent thread was using.
template <class T>
void abandon(T& object) {
  std::construct_at(&object);
}

/// While it lives, fork() waits. Its holder must not wait for a caller's code.
class ForkDelay {
 public:
  ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();
};

/// A mutex for which fork() waits, so a child finds it free and its data whole. Its holder must not
/// wait for a caller's code.
class BriefMutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

/// A recursive mutex that may be held while a caller's code runs, so fork() cannot wait for it. A
/// child finds it free unless the forking thread holds it. It may guard scratch memory only.
class LongMutex {
 public:
  void lock();
  void unlock();

  /// For a mutex that guards a GPU, whose driver does not survive fork(). In a child, lock() throws
  /// and `device_owner` is never freed.
  void forbid_in_children(std::weak_ptr<const void> device_owner);

 private:
  void repair();

  std::mutex mutex_;
  std::atomic<std::thread::id> holder_;
  int depth_ = 0;
  std::weak_ptr<const void> device_owner_;
  std::shared_ptr<const void> inherited_device_;
  AfterFork after_fork_{[this] { repair(); }};
};

}  // namespace bitlens
