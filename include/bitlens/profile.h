#pragma once

#include <cstdint>
#include <string>

namespace bitlens {

/// The time that a session's steps have spent in one kind of operation.
struct OperationTime {
  std::string operation;
  double seconds = 0;
};

/// What the CPU can do at best, with the kernels that a model would use.
struct Ceilings {
  double memory_bytes_per_second = 0;
  double int8_multiply_adds_per_second = 0;
  double f32_multiply_adds_per_second = 0;
};

/// Measures them, which takes about a second and 512 MB. 0 threads is as in LoadOptions.
Ceilings measure_ceilings(int threads = 0);

}  // namespace bitlens
