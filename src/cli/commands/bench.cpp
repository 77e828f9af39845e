#include <sys/resource.h>

#include <algorithm>
#include <random>

#include "base/error.h"
#include "base/stopwatch.h"
#include "bitlens/session.h"
#include "cli/commands/bench_replies.h"
#include "cli/commands/commands.h"
#include "cli/models.h"
#include "cli/reports/bench_report.h"
#include "cli/terminal/console.h"

namespace bitlens::cli {
namespace {

uint64_t peak_resident_bytes() {
#ifdef __APPLE__
  constexpr uint64_t kUnit = 1;
#else
  constexpr uint64_t kUnit = 1024;
#endif
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<uint64_t>(usage.ru_maxrss) * kUnit;
}

/// Times forward passes over random tokens, with no tokenizer and no sampling.
class Benchmark {
 public:
  Benchmark(const Model& model, const BenchCommand& command) : session_(model), command_(command) {
    if (command.depth > 0) session_.feed(random_tokens(command.depth));
  }

  /// Feeds `count` tokens, `per_call` at a time. One short call warms up.
  std::optional<BenchTest> measure(std::string_view name, int64_t count, int64_t per_call,
                                   bool wants_all_logits) {
    if (count == 0) return std::nullopt;
    wants_all_logits_ = wants_all_logits;
    const int64_t repetitions = command_.repetitions.value_or(5);
    BenchTest test{.tokens = count};
    for (int64_t fed = 0; fed < count; fed += per_call) {
      const StepCost step = session_.model().step_cost(per_call, command_.depth + fed);
      test.cost_per_token.multiply_adds += step.multiply_adds / static_cast<double>(count);
      test.cost_per_token.bytes += step.bytes / static_cast<double>(count);
    }
    show_status(fmt::format("{}: warming up", name));
    const int64_t warm_up = std::min<int64_t>(per_call, 32);
    time_feeding(warm_up, warm_up);
    if (command_.profile) session_.start_profile();
    for (int64_t run = 1; run <= repetitions; ++run) {
      show_status(fmt::format("{}: run {} of {}", name, run, repetitions));
      test.speeds.push_back(static_cast<double>(count) / time_feeding(count, per_call));
    }
    test.profile = session_.stop_profile();
    return test;
  }

 private:
  std::vector<Token> random_tokens(int64_t count) {
    const auto vocabulary = static_cast<uint64_t>(session_.model().info().shape.vocabulary);
    std::vector<Token> tokens(static_cast<size_t>(count));
    for (Token& token : tokens) token = static_cast<Token>(random_() % vocabulary);
    return tokens;
  }

  double time_feeding(int64_t count, int64_t per_call) {
    const std::vector<Token> tokens = random_tokens(count);
    const auto step = static_cast<size_t>(per_call);
    session_.truncate(command_.depth);
    const Stopwatch stopwatch;
    for (size_t start = 0; start < tokens.size(); start += step) {
      const auto part = std::span(tokens).subspan(start, std::min(step, tokens.size() - start));
      if (wants_all_logits_) {
        session_.feed(part, [](int64_t /*position*/, std::span<const float> /*logits*/) {});
      } else {
        session_.feed(part);
      }
    }
    return stopwatch.seconds();
  }

  Session session_;
  const BenchCommand& command_;
  bool wants_all_logits_ = false;
  std::mt19937_64 random_;  ///< With its default seed, so that runs are comparable.
};

BenchResult run_benchmark(const BenchCommand& command) {
  const std::filesystem::path path = fetch_model(command.model);
  BenchResult result{.depth = command.depth};
  const Stopwatch load_time;
  const Model model = Model::load(path, with_draft_head(command.load, command.draft));
  result.load_seconds = load_time.seconds();
  result.info = model.info();
  if (command.prompts) {
    result.replies = time_replies(model, *command.prompts, command);
    result.peak_bytes = peak_resident_bytes();
    return result;
  }

  const int64_t needed = command.depth + std::max(command.prompt_tokens, command.generated_tokens);
  if (needed > result.info.context) {
    fail("the test needs {} tokens, but the context holds {}; lower -p, -n or -d", needed,
         result.info.context);
  }
  Benchmark benchmark(model, command);
  result.prompt = benchmark.measure("prompt", command.prompt_tokens, command.prompt_tokens, false);
  result.generation =
      benchmark.measure("generation", command.generated_tokens,
                        std::min(command.step, command.generated_tokens), command.step > 1);
  result.peak_bytes = peak_resident_bytes();
  return result;
}

}  // namespace

void execute(const BenchCommand& command) {
  BenchResult result = run_benchmark(command);
  // The model is gone by now, and the buffer is no larger than it was, so the peak stands.
  const auto buffer_bytes = std::clamp<int64_t>(result.info.weight_bytes, 96 << 20, 512 << 20);
  if (result.info.device.starts_with("cpu") && !command.prompts) {
    show_status("measuring the machine");
    result.ceilings = measure_ceilings(result.info.threads, buffer_bytes);
  }
  print_bench_report(result, command.json);
}

}  // namespace bitlens::cli
