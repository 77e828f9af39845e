#include "base/os/system.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <string>
#include <thread>

#ifdef __linux__
#include <sched.h>
#include <sys/auxv.h>
#include <sys/sysinfo.h>
#endif

#include "base/arithmetic.h"

namespace bitlens {
namespace {

/// The quota set on one cgroup itself. No limit is spelled "max" in v2 and -1 in v1.
std::optional<int> quota_of(const std::filesystem::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream v2(group / "cpu.max"); v2) {
    v2 >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(divide_up(quota, period));
}

std::optional<uint64_t> memory_limit_of(const std::filesystem::path& group) {
  uint64_t bytes = 0;
  if (!(std::ifstream(group / "memory.max") >> bytes))
    std::ifstream(group / "memory.limit_in_bytes") >> bytes;
  return bytes > 0 ? std::optional(bytes) : std::nullopt;
}

/// The least limit of this process's cgroups for one controller, and of their ancestors.
template <class Limit>
std::optional<Limit> tightest(const std::filesystem::path& root, const std::string& controller,
                              std::optional<Limit> (*limit_of)(const std::filesystem::path&)) {
  std::optional<Limit> limit;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {  // "id:controllers:/path"
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;

    const std::filesystem::path mount = root / "sys/fs/cgroup" / controllers;
    std::filesystem::path group = std::filesystem::path(line.substr(second + 1)).relative_path();
    while (true) {
      if (const auto own = limit_of(mount / group)) limit = std::min(*own, limit.value_or(*own));
      if (group.empty()) break;
      group = group.parent_path();
    }
  }
  return limit;
}

/// The physical cores in the affinity mask. Two threads on one core would share its vector units.
int available_cores() {
#ifdef __linux__
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) {
    std::set<std::string> cores;
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (!CPU_ISSET(cpu, &mask)) continue;
      const std::string number = std::to_string(cpu);
      std::string siblings = number;
      std::ifstream("/sys/devices/system/cpu/cpu" + number + "/topology/thread_siblings_list") >>
          siblings;
      cores.insert(siblings);
    }
    return static_cast<int>(cores.size());
  }
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace

std::optional<int> cgroup_cpu_limit(const std::filesystem::path& root) {
  return tightest(root, "cpu", quota_of);
}

std::optional<uint64_t> cgroup_memory_limit(const std::filesystem::path& root) {
  return tightest(root, "memory", memory_limit_of);
}

int usable_cpus() {
  const int cores = std::max(1, available_cores());
  return std::min(cores, cgroup_cpu_limit().value_or(cores));
}

size_t physical_memory() {
  const uint64_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(installed, cgroup_memory_limit().value_or(installed));
}

size_t memory_with_swap() {
#ifdef __linux__
  if (struct sysinfo totals{}; sysinfo(&totals) == 0)
    return physical_memory() + totals.totalswap * totals.mem_unit;
#endif
  return SIZE_MAX;  // Other systems add swap as it is needed.
}

std::filesystem::path program_path() {
  std::error_code unknown;
  return std::filesystem::read_symlink("/proc/self/exe", unknown);
}

void prefer_huge_pages([[maybe_unused]] void* address, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  madvise(address, bytes, MADV_HUGEPAGE);
#endif
}

bool has_arm_dot_product() {
#if defined(__aarch64__) && defined(__APPLE__)
  return true;
#elif defined(__aarch64__) && defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

}  // namespace bitlens
