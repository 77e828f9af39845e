#pragma once

#include <cstdint>
#include <string>

namespace bitlens {

/// The time that a session's steps have spent in one kind of operation.
struct OperationTime {
  std::string operation;
  double seconds = 0;
};

/// What one step costs in the matrix products and attention that it runs.
struct StepCost {
  double multiply_adds = 0;
  double bytes = 0;  ///< Of weights and cache, each read once.
};

/// What the CPU can do at best, with the kernels that a model would use.
struct Ceilings {
  double memory_bytes_per_second = 0;
  double int8_multiply_adds_per_second = 0;
  double f32_multiply_adds_per_second = 0;
};

/// Measures them in under a second, reading a buffer of `memory_bytes`. 0 threads is as in
/// LoadOptions.
Ceilings measure_ceilings(int threads = 0, int64_t memory_bytes = int64_t{512} << 20);

}  // namespace bitlens
