#pragma once

#include <optional>
#include <vector>

#include "bitlens/model.h"
#include "bitlens/profile.h"

namespace bitlens::cli {

/// One of the two tests of `bench`.
struct BenchTest {
  int64_t tokens = 0;
  std::vector<double> speeds;  ///< Tokens per second, one for each repetition.
  StepCost cost_per_token;
  std::vector<OperationTime> profile;  ///< Over all the repetitions.
};

struct BenchResult {
  ModelInfo info;
  int64_t depth = 0;
  double load_seconds = 0;
  std::optional<BenchTest> prompt;
  std::optional<BenchTest> generation;
  uint64_t peak_bytes = 0;
  std::optional<Ceilings> ceilings;  ///< Those of the CPU, if it did the work.
};

/// Prints the result on standard output, as text or as JSON.
void print_bench_report(const BenchResult& result, bool as_json);

}  // namespace bitlens::cli
