#pragma once

#include <optional>
#include <vector>

#include "bitlens/draft.h"
#include "bitlens/profile.h"

namespace bitlens::cli {

/// One of the two tests of `bench`.
struct BenchTest {
  int64_t tokens = 0;
  std::vector<double> speeds;  ///< Tokens per second, one for each repetition.
  StepCost cost_per_token;
  std::vector<OperationTime> profile;  ///< Over all the repetitions.
};

/// The totals of the replies to one kind of prompt.
struct ReplyTest {
  std::string kind;
  int64_t tokens = 0;  ///< Those after each reply's first, which its prompt gives.
  double seconds = 0;
  DraftCounts guesses;

  double speed() const { return tokens > 0 ? static_cast<double>(tokens) / seconds : 0; }
};

struct BenchResult {
  ModelInfo info;
  int64_t depth = 0;
  double load_seconds = 0;
  std::optional<BenchTest> prompt;
  std::optional<BenchTest> generation;
  std::vector<ReplyTest> replies;
  uint64_t peak_bytes = 0;
  std::optional<Ceilings> ceilings;  ///< Those of the CPU, if it did the work.
};

/// Prints the result on standard output, as text or as JSON.
void print_bench_report(const BenchResult& result, bool as_json);

}  // namespace bitlens::cli
