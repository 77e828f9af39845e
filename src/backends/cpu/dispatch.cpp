#include "backends/cpu/dispatch.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "base/error.h"
#include "base/os/system.h"

namespace bitlens::cpu {

// Defines kBuiltKernels: the table of kernels/table.cpp for each instruction set in this build.
#include "built_kernels.inc"

namespace {

struct InstructionSet {
  std::string_view name;
  std::string_view family;  ///< The BITLENS_ISA value that allows it.
  bool usable;              ///< Whether this CPU has it.
};

#if defined(__x86_64__)
std::vector<InstructionSet> instruction_sets() {
  // The builtin also checks that the operating system saves the registers; it lacks these two.
  unsigned int eax = 0;
  unsigned int ebx = 0;
  unsigned int ecx = 0;
  unsigned int edx = 0;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  const bool vex_vnni = __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax & 16) != 0;

  const bool has_avx2 = f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") &&
                          __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  const bool has_vnni = has_avx512 && __builtin_cpu_supports("avx512vnni");
  // Only on AMD's cores is the BF16 dot product known to outrun two f32 multiply-adds.
  const bool has_fast_bf16 =
      has_vnni && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
  return {{"scalar", "scalar", true},
          {"avx2", "avx2", has_avx2},
          {"avx_vnni", "avx_vnni", has_avx2 && vex_vnni},
          {"avx512", "avx512", has_avx512},
          {"avx512_vnni", "avx512", has_vnni},
          {"avx512_bf16", "avx512", has_fast_bf16}};
}
#elif defined(__aarch64__)
std::vector<InstructionSet> instruction_sets() {
  return {{"scalar", "scalar", true}, {"neon", "neon", has_arm_dot_product()}};
}
#else
std::vector<InstructionSet> instruction_sets() { return {{"scalar", "scalar", true}}; }
#endif

/// Null if the build left the set out.
const Kernels* kernels_of(const InstructionSet& set) {
  for (const Kernels* kernels : kBuiltKernels) {
    if (kernels->name == set.name) return kernels;
  }
  return nullptr;
}

}  // namespace

std::vector<const Kernels*> usable_kernels() {
  std::vector<const Kernels*> usable;
  for (const InstructionSet& set : instruction_sets()) {
    if (set.usable && kernels_of(set) != nullptr) usable.push_back(kernels_of(set));
  }
  if (usable.empty()) fail("this build was made for another CPU alone; build it again here");
  return usable;
}

const Kernels& best_kernels() {
  const char* cap = std::getenv("BITLENS_ISA");
  if (cap == nullptr || *cap == '\0') return *usable_kernels().back();

  const std::vector<InstructionSet> sets = instruction_sets();
  auto fastest = std::find_if(sets.rbegin(), sets.rend(),
                              [&](const InstructionSet& set) { return set.family == cap; });
  if (fastest == sets.rend()) {
    fail(
        "BITLENS_ISA: expected scalar, or avx2, avx_vnni or avx512 on x86, or neon on Arm; "
        "found \"{}\"",
        cap);
  }
  while (!fastest->usable) ++fastest;
  const Kernels* kernels = kernels_of(*fastest);
  if (kernels == nullptr)
    fail("BITLENS_ISA: this build was made without the {} kernels", fastest->name);
  return *kernels;
}

}  // namespace bitlens::cpu
