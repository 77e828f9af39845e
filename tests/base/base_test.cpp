#include <gtest/gtest.h>
#include <sched.h>

#include <atomic>
#include <cmath>
#include <vector>

#include "base/dtype.h"
#include "base/error.h"
#include "base/os/system.h"
#include "base/thread_pool.h"
#include "support/errors.h"
#include "support/files.h"

namespace bitlens {
namespace {

using testing::FailsWith;
using testing::TemporaryFolder;

TEST(HalfTypes, KnownValuesHaveTheirBits) {
  EXPECT_EQ(f16_to_float(0x3c00), 1.0F);
  EXPECT_EQ(f16_to_float(0xfbff), -65504.0F);
  EXPECT_EQ(f16_to_float(0x0001), 0x1p-24F);
  EXPECT_EQ(bf16_to_float(0xc049), -3.140625F);
  EXPECT_EQ(float_to_f16(65520.0F), 0x7c00);
  EXPECT_TRUE(std::isnan(f16_to_float(float_to_f16(NAN))));
  EXPECT_TRUE(std::isnan(bf16_to_float(float_to_bf16(NAN))));
}

TEST(HalfTypes, EveryValueRoundTripsAndTiesGoToEven) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    for (uint32_t bits = 0; std::isfinite(from_bits(bits + 1, dtype)); ++bits) {
      const float value = from_bits(bits, dtype);
      const float midpoint = value + (from_bits(bits + 1, dtype) - value) / 2;
      ASSERT_EQ(to_bits(value, dtype), bits);
      ASSERT_EQ(to_bits(-value, dtype), bits | 0x8000);
      ASSERT_EQ(to_bits(midpoint, dtype), bits + bits % 2);
      ASSERT_EQ(to_bits(std::nextafter(midpoint, 0.0F), dtype), bits);
    }
  }
}

TEST(ThreadPool, RunsEachTaskOnceWithMoreThreadsThanCores) {
  ThreadPool pool(17);
  for (int job = 0; job < 2000; ++job) {
    std::vector<std::atomic<int>> calls(job % 67);
    pool.run(std::ssize(calls), [&](int64_t task, int /*thread*/) { ++calls[task]; });
    for (const std::atomic<int>& count : calls) ASSERT_EQ(count, 1);
  }
}

TEST(ThreadPool, RethrowsAndStaysUsable) {
  ThreadPool pool(3);
  const auto failing = [](int64_t task, int /*thread*/) {
    if (task == 40) fail("task {}", task);
  };
  EXPECT_THAT([&] { pool.run(50, failing); }, FailsWith("task 40"));
  std::atomic<int64_t> sum = 0;
  pool.run(10, [&](int64_t task, int /*thread*/) { sum += task; });
  EXPECT_EQ(sum, 45);
}

TEST(CpuLimit, ComesFromTheTightestAncestorUnderCgroupV2) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "0::/pod/job\n");
  root.write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_cpu_limit(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/cpu.max", "6400000 100000\n");
  root.write("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  EXPECT_EQ(cgroup_cpu_limit(root.path()), 2);
}

TEST(MemoryLimit, ComesFromEitherVersionOfCgroups) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "4:memory:/old\n0::/pod/job\n");
  root.write("sys/fs/cgroup/pod/job/memory.max", "max\n");
  EXPECT_EQ(cgroup_memory_limit(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/pod/memory.max", "8000000000\n");
  EXPECT_EQ(cgroup_memory_limit(root.path()), 8'000'000'000);
  root.write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "5000\n");
  EXPECT_EQ(cgroup_memory_limit(root.path()), 5000);
}

TEST(CpuLimit, ComesFromTheCpuControllerUnderCgroupV1) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cgroup_cpu_limit(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(cgroup_cpu_limit(root.path()), 2);
}

#ifdef __linux__
TEST(CpuLimit, FollowsTheAffinityMaskUnlessThreadsAreNamed) {
  std::thread([] {
    cpu_set_t one_cpu;
    CPU_ZERO(&one_cpu);
    CPU_SET(sched_getcpu(), &one_cpu);
    ASSERT_EQ(sched_setaffinity(0, sizeof one_cpu, &one_cpu), 0);
    EXPECT_EQ(ThreadPool().size(), 1);
    EXPECT_EQ(ThreadPool(4).size(), 4);
  }).join();
}
#endif

}  // namespace
}  // namespace bitlens
