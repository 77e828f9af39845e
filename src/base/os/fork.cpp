#include "base/os/fork.h"

#include <pthread.h>

#include <shared_mutex>
#include <utility>

#include "base/error.h"

namespace bitlens {
namespace {

struct ForkState {
  /// Shared by every ForkDelay and held BriefMutex, and taken whole by fork().
  std::shared_mutex gate;
  BriefMutex repairs_mutex;
  std::list<std::function<void()>> repairs;
};

/// A thread takes the gate once, since a second try would queue behind a waiting fork().
thread_local int fork_delays = 0;

/// It is never destroyed, since a static object may use it at exit.
ForkState& fork_state() {
  static ForkState* const state = [] {
    // A thread that holds the gate cannot wait for the other holders, which may be waiting for it.
    // Such a fork is a library's, as when a GPU's driver starts a program. The child has no use for
    // repairs, and the other holders may be changing their list.
    const auto close_gate = [] {
      if (fork_delays == 0) fork_state().gate.lock();
    };
    const auto open_gate = [] {
      if (fork_delays == 0) fork_state().gate.unlock();
    };
    const auto repair_child = [] {
      if (fork_delays > 0) return;
      abandon(fork_state().gate);
      for (const std::function<void()>& repair : fork_state().repairs) repair();
    };
    pthread_atfork(close_gate, open_gate, repair_child);
    return new ForkState;
  }();
  return *state;
}

void delay_forks() {
  if (fork_delays++ == 0) fork_state().gate.lock_shared();
}

void allow_forks() {
  if (--fork_delays == 0) fork_state().gate.unlock_shared();
}

}  // namespace

AfterFork::AfterFork(std::function<void()> repair) {
  ForkState& state = fork_state();
  const std::lock_guard lock(state.repairs_mutex);
  place_ = state.repairs.insert(state.repairs.end(), std::move(repair));
}

AfterFork::~AfterFork() {
  ForkState& state = fork_state();
  const std::lock_guard lock(state.repairs_mutex);
  state.repairs.erase(place_);
}

ForkDelay::ForkDelay() { delay_forks(); }

ForkDelay::~ForkDelay() { allow_forks(); }

void BriefMutex::lock() {
  delay_forks();
  mutex_.lock();
}

void BriefMutex::unlock() {
  mutex_.unlock();
  allow_forks();
}

void LongMutex::lock() {
  if (inherited_device_) {
    fail("a GPU cannot be used in a forked process; start the process with spawn, and load again");
  }
  if (holder_ != std::this_thread::get_id()) {
    mutex_.lock();
    holder_ = std::this_thread::get_id();
  }
  ++depth_;
}

void LongMutex::unlock() {
  if (--depth_ > 0) return;
  holder_ = std::thread::id();
  mutex_.unlock();
}

void LongMutex::forbid_in_children(std::weak_ptr<const void> device_owner) {
  device_owner_ = std::move(device_owner);
}

void LongMutex::repair() {
  inherited_device_ = device_owner_.lock();
  if (holder_ == std::this_thread::get_id()) return;
  abandon(mutex_);
  holder_ = std::thread::id();
  depth_ = 0;
}

}  // namespace bitlens
