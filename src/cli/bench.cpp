#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <random>

#include "base/error.h"
#include "bitlens/session.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/json_output.h"
#include "cli/models.h"

namespace bitlens::cli {
namespace {

/// Tokens per second, one for each repetition. Empty for a test that was left out.
using Speeds = std::vector<double>;

struct BenchResult {
  ModelInfo info;
  double load_seconds = 0;
  Speeds prompt;
  Speeds generation;
  uint64_t peak_bytes = 0;
};

template <class Work>
double time_seconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(Speeds speeds) {
  std::ranges::sort(speeds);
  return (speeds[(speeds.size() - 1) / 2] + speeds[speeds.size() / 2]) / 2;
}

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
  Benchmark(const Model& model, const BenchCommand& command)
      : session_(model), depth_(command.depth), repetitions_(command.repetitions) {
    if (depth_ > 0) session_.feed(random_tokens(depth_));
  }

  /// The speeds of feeding `count` tokens, `per_call` at a time. One call warms up.
  Speeds measure(std::string_view name, int64_t count, int64_t per_call) {
    Speeds speeds;
    if (count == 0) return speeds;
    show_status(fmt::format("{}: warming up", name));
    time_feeding(per_call, per_call);
    for (int64_t repetition = 1; repetition <= repetitions_; ++repetition) {
      show_status(fmt::format("{}: run {} of {}", name, repetition, repetitions_));
      speeds.push_back(static_cast<double>(count) / time_feeding(count, per_call));
    }
    return speeds;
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
    session_.truncate(depth_);
    return time_seconds([&] {
      for (size_t start = 0; start < tokens.size(); start += step) {
        session_.feed(std::span(tokens).subspan(start, step));
      }
    });
  }

  Session session_;
  int64_t depth_;
  int64_t repetitions_;
  std::mt19937_64 random_;  ///< With its default seed, so that runs are comparable.
};

BenchResult run_benchmark(const BenchCommand& command) {
  const std::filesystem::path path = fetch_model(command.model);
  BenchResult result;
  std::optional<Model> model;
  result.load_seconds = time_seconds([&] { model = Model::load(path, command.load); });
  result.info = model.value().info();

  const int64_t needed = command.depth + std::max(command.prompt_tokens, command.generated_tokens);
  if (needed > result.info.context) {
    fail("the test needs {} tokens, but the context holds {}; lower -p, -n or -d", needed,
         result.info.context);
  }
  Benchmark benchmark(model.value(), command);
  result.prompt = benchmark.measure("prompt", command.prompt_tokens, command.prompt_tokens);
  result.generation = benchmark.measure("generation", command.generated_tokens, 1);
  result.peak_bytes = peak_resident_bytes();
  return result;
}

JsonOutput bench_json(const BenchCommand& command, const BenchResult& result) {
  const auto median_or_null = [](const Speeds& speeds) {
    return speeds.empty() ? JsonOutput() : JsonOutput(median(speeds));
  };
  const ModelInfo& info = result.info;
  return {{"prompt_tokens_per_second", median_or_null(result.prompt)},
          {"generated_tokens_per_second", median_or_null(result.generation)},
          {"load_seconds", result.load_seconds},
          {"peak_bytes", result.peak_bytes},
          {"prompt_samples", result.prompt},
          {"generated_samples", result.generation},
          {"prompt_tokens", command.prompt_tokens},
          {"generated_tokens", command.generated_tokens},
          {"depth", command.depth},
          {"device", info.device},
          {"threads", info.threads},
          {"dtype", to_string(info.dtype)},
          {"kv_dtype", to_string(info.kv_dtype)},
          {"math", to_string(info.math)},
          {"weight_bytes", info.weight_bytes},
          {"cache_bytes_per_token", info.cache_bytes_per_token}};
}

std::string describe_speeds(std::string_view name, int64_t tokens, const Speeds& speeds) {
  if (speeds.empty()) return "";
  return fmt::format("{:<11} {:.2f} tokens/s (from {:.2f} to {:.2f}; {} tokens)\n", name,
                     median(speeds), std::ranges::min(speeds), std::ranges::max(speeds), tokens);
}

std::string describe_bench(const BenchCommand& command, const BenchResult& result) {
  const ModelInfo& info = result.info;
  return fmt::format("setup       {}, threads {}, dtype {}, cache {}, math {}, depth {}\n",
                     info.device, info.threads, to_string(info.dtype), to_string(info.kv_dtype),
                     to_string(info.math), command.depth) +
         describe_speeds("prompt", command.prompt_tokens, result.prompt) +
         describe_speeds("generation", command.generated_tokens, result.generation) +
         fmt::format("load        {:.2f} s\n", result.load_seconds) +
         fmt::format("memory      {} at peak, {} of weights\n", format_bytes(result.peak_bytes),
                     format_bytes(info.weight_bytes));
}

}  // namespace

void execute(const BenchCommand& command) {
  const BenchResult result = run_benchmark(command);
  if (command.json) {
    print_json(bench_json(command, result));
  } else {
    print_result(describe_bench(command, result));
  }
}

}  // namespace bitlens::cli
