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

// Each is defined by kernels/table.cpp, compiled for that instruction set.
namespace scalar {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx_vnni {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}
namespace avx512_vnni {
extern const Kernels kKernels;
}
namespace avx512_bf16 {
extern const Kernels kKernels;
}
namespace neon {
extern const Kernels kKernels;
}

namespace {

struct InstructionSet {
  const Kernels* kernels;
  std::string_view family;  ///< A BITLENS_ISA value that allows it too.
  bool usable;
};

#if defined(__x86_64__) && !defined(BITLENS_ONLY_SCALAR)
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
  return {{&scalar::kKernels, "scalar", true},
          {&avx2::kKernels, "avx2", has_avx2},
          {&avx_vnni::kKernels, "avx_vnni", has_avx2 && vex_vnni},
          {&avx512::kKernels, "avx512", has_avx512},
          {&avx512_vnni::kKernels, "avx512", has_vnni},
          {&avx512_bf16::kKernels, "avx512", has_fast_bf16}};
}
#elif defined(__aarch64__) && !defined(BITLENS_ONLY_SCALAR)
std::vector<InstructionSet> instruction_sets() {
  return {{&scalar::kKernels, "scalar", true}, {&neon::kKernels, "neon", has_arm_dot_product()}};
}
#else
std::vector<InstructionSet> instruction_sets() { return {{&scalar::kKernels, "scalar", true}}; }
#endif

}  // namespace

std::vector<const Kernels*> usable_kernels() {
  std::vector<const Kernels*> usable;
  for (const InstructionSet& set : instruction_sets()) {
    if (set.usable) usable.push_back(set.kernels);
  }
  return usable;
}

const Kernels& best_kernels() {
  const std::vector<InstructionSet> sets = instruction_sets();
  auto fastest = sets.rbegin();
  if (const char* cap = std::getenv("BITLENS_ISA"); cap != nullptr && *cap != '\0') {
    fastest = std::find_if(sets.rbegin(), sets.rend(),
                           [&](const InstructionSet& set) { return set.family == cap; });
    if (fastest == sets.rend()) {
      fail(
          "BITLENS_ISA: expected scalar, or avx2, avx_vnni or avx512 on x86, or neon on Arm; "
          "found \"{}\"",
          cap);
    }
  }
  while (!fastest->usable) ++fastest;
  return *fastest->kernels;
}

}  // namespace bitlens::cpu
