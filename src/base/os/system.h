#pragma once

// What the machine offers this process: CPUs, memory and instructions.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>

namespace bitlens {

/// The CPUs that this process may keep busy: the least of its affinity mask, its cgroup quota and
/// the machine's physical cores.
int usable_cpus();

/// The tightest CPU quota, rounded up, of this process's cgroups (v1 or v2) and their ancestors.
/// `root` is where /proc and /sys are found.
std::optional<int> cgroup_cpu_limit(const std::filesystem::path& root = "/");

/// The tightest memory limit, in bytes, of this process's cgroups and their ancestors.
std::optional<uint64_t> cgroup_memory_limit(const std::filesystem::path& root = "/");

/// The machine's memory in bytes, or what this process's cgroup allows if that is less.
size_t physical_memory();

/// physical_memory() and the swap space, beyond which the system would kill the process.
size_t memory_with_swap();

/// The running program's own file. Empty where the system does not tell.
std::filesystem::path program_path();

/// Asks for huge pages behind a range, where the system has them.
void prefer_huge_pages(void* address, size_t bytes);

/// Whether this is an Arm CPU with the int8 dot-product instructions.
bool has_arm_dot_product();

}  // namespace bitlens
