#include "base/os/fork.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <latch>
#include <optional>

#include "base/error.h"
#include "base/thread_pool.h"
#include "support/forks.h"

namespace bitlens::testing {
namespace {

/// Ends only if two threads work at once.
bool runs_in_parallel(ThreadPool& pool) {
  std::latch both(2);
  pool.run(2, [&](int64_t /*task*/, int /*thread*/) { both.arrive_and_wait(); });
  return true;
}

TEST(Fork, AChildUsesOrFreesAnInheritedPool) {
  std::optional<ThreadPool> pool(3);
  ASSERT_TRUE(runs_in_parallel(*pool));
  EXPECT_TRUE(holds_in_child([&] {
    pool.reset();
    return true;
  }));
  EXPECT_TRUE(holds_in_child([&] {
    return runs_in_parallel(*pool) && holds_in_child([&] { return runs_in_parallel(*pool); });
  }));
  EXPECT_TRUE(runs_in_parallel(*pool));
}

TEST(Fork, AChildDoesNotFinishItsParentsJob) {
  ThreadPool pool(2);
  std::latch started(2);
  std::latch forked(1);
  std::atomic<int> parents_tasks = 0;
  auto job = std::async(std::launch::async, [&] {
    pool.run(100, [&](int64_t /*task*/, int /*thread*/) {
      if (++parents_tasks <= 2) started.count_down();
      forked.wait();
    });
  });
  started.wait();
  EXPECT_TRUE(holds_in_child([&] { return runs_in_parallel(pool) && parents_tasks == 2; }));
  forked.count_down();
  job.get();
  EXPECT_EQ(parents_tasks, 100);
}

TEST(Fork, ALongMutexIsFreeUnlessTheForkingThreadHoldsIt) {
  LongMutex mutex;
  const auto can_take = [&] {
    const std::lock_guard lock(mutex);
    return true;
  };
  mutex.lock();
  EXPECT_TRUE(std::async(std::launch::async, [&] { return holds_in_child(can_take); }).get());
  EXPECT_TRUE(holds_in_child([&] {
    can_take();
    mutex.unlock();
    return std::async(std::launch::async, can_take).get();
  }));
  mutex.unlock();
}

TEST(Fork, AChildNeitherUsesNorFreesADevice) {
  auto device = std::make_shared<LongMutex>();
  device->forbid_in_children(device);
  const std::weak_ptr watched = device;
  EXPECT_TRUE(holds_in_child([&] {
    try {
      device->lock();
    } catch (const Error&) {
      device.reset();
    }
    return !device && !watched.expired();
  }));
  device.reset();
  EXPECT_TRUE(watched.expired());
}

TEST(Fork, WaitsForTheHolderOfABriefMutex) {
  BriefMutex mutex;
  bool is_whole = false;
  std::latch locked(1);
  const auto holder = std::async(std::launch::async, [&] {
    const std::lock_guard lock(mutex);
    locked.count_down();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    is_whole = true;
  });
  locked.wait();
  EXPECT_TRUE(holds_in_child([&] {
    const std::lock_guard lock(mutex);
    return is_whole;
  }));
}

TEST(Fork, TheHolderOfADelayForksWithoutWaiting) {
  // The scene plays in a child, whose alarm ends a deadlock.
  EXPECT_TRUE(holds_in_child([] {
    std::latch delayed(1);
    std::latch forked(1);
    const auto other_holder = std::async(std::launch::async, [&] {
      const ForkDelay delay;
      delayed.count_down();
      forked.wait();
    });
    delayed.wait();
    bool has_forked = false;
    {
      const ForkDelay delay;
      has_forked = holds_in_child([] { return true; });
    }
    forked.count_down();
    return has_forked && holds_in_child([] { return true; });
  }));
}

}  // namespace
}  // namespace bitlens::testing
