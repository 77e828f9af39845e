#include "cli/reports/bench_report.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text/printable.h"
#include "cli/reports/json_output.h"
#include "cli/terminal/console.h"

namespace bitlens::cli {
namespace {

constexpr double kGiga = 1e9;

double median_speed(const BenchTest& test) {
  std::vector<double> speeds = test.speeds;
  std::ranges::sort(speeds);
  return (speeds[(speeds.size() - 1) / 2] + speeds[speeds.size() / 2]) / 2;
}

double gmac_per_second(const BenchTest& test) {
  return median_speed(test) * test.cost_per_token.multiply_adds / kGiga;
}

double gb_per_second(const BenchTest& test) {
  return median_speed(test) * test.cost_per_token.bytes / kGiga;
}

double seconds_per_token(const BenchTest& test, const OperationTime& time) {
  return time.seconds / static_cast<double>(test.tokens * std::ssize(test.speeds));
}

void add_test(const std::string& name, const std::optional<BenchTest>& test, JsonOutput& json) {
  json[name + "_tokens"] = test ? test->tokens : 0;
  json[name + "_tokens_per_second"] = test ? JsonOutput(median_speed(*test)) : JsonOutput();
  json[name + "_samples"] = test ? test->speeds : std::vector<double>();
  if (!test) return;
  json[name + "_gmac_per_second"] = gmac_per_second(*test);
  json[name + "_gb_per_second"] = gb_per_second(*test);
  for (const OperationTime& time : test->profile) {
    json[name + "_profile"][time.operation] = seconds_per_token(*test, time);
  }
}

JsonOutput bench_json(const BenchResult& result) {
  const ModelInfo& info = result.info;
  JsonOutput json = {{"load_seconds", result.load_seconds},
                     {"peak_bytes", result.peak_bytes},
                     {"depth", result.depth},
                     {"device", info.device},
                     {"threads", info.threads},
                     {"dtype", to_string(info.dtype)},
                     {"kv_dtype", kv_type_name(info)},
                     {"math", to_string(info.math)},
                     {"weight_bytes", info.weight_bytes},
                     {"cache_bytes_per_token", info.cache_bytes_per_token}};
  if (const auto& ceilings = result.ceilings) {
    json["ceilings"] = {{"memory_gb_per_second", ceilings->memory_bytes_per_second / kGiga},
                        {"int8_gmac_per_second", ceilings->int8_multiply_adds_per_second / kGiga},
                        {"f32_gmac_per_second", ceilings->f32_multiply_adds_per_second / kGiga}};
  }
  add_test("prompt", result.prompt, json);
  add_test("generated", result.generation, json);
  for (const ReplyTest& test : result.replies) {
    json["replies"][test.kind] = {{"generated_tokens_per_second", test.speed()},
                                  {"generated_tokens", test.tokens},
                                  {"drafted_tokens", test.guesses.drafted},
                                  {"accepted_tokens", test.guesses.accepted}};
  }
  return json;
}

std::string describe_test(std::string_view name, const std::optional<BenchTest>& test) {
  if (!test) return "";
  std::string text = fmt::format(
      "{:<11} {:.2f} tokens/s (from {:.2f} to {:.2f}; {} tokens), {:.0f} GMAC/s, {:.1f} GB/s\n",
      name, median_speed(*test), std::ranges::min(test->speeds), std::ranges::max(test->speeds),
      test->tokens, gmac_per_second(*test), gb_per_second(*test));
  double total = 0;
  for (const OperationTime& time : test->profile) total += time.seconds;
  for (const OperationTime& time : test->profile) {
    text += fmt::format("  {:<18} {:8.3f} ms a token {:5.1f}%\n", time.operation,
                        1000 * seconds_per_token(*test, time), 100 * time.seconds / total);
  }
  return text;
}

std::string describe_replies(const std::vector<ReplyTest>& tests) {
  std::string text;
  for (const ReplyTest& test : tests) {
    text += fmt::format("{:<11} {:.2f} tokens/s ({} tokens; {} of {} guesses accepted)\n",
                        printable(test.kind), test.speed(), test.tokens, test.guesses.accepted,
                        test.guesses.drafted);
  }
  return text;
}

std::string describe_ceilings(const std::optional<Ceilings>& ceilings) {
  if (!ceilings) return "";
  return fmt::format("ceilings    int8 {:.0f} GMAC/s, f32 {:.0f} GMAC/s, memory {:.1f} GB/s\n",
                     ceilings->int8_multiply_adds_per_second / kGiga,
                     ceilings->f32_multiply_adds_per_second / kGiga,
                     ceilings->memory_bytes_per_second / kGiga);
}

std::string describe_bench(const BenchResult& result) {
  const ModelInfo& info = result.info;
  return fmt::format("setup       {}, threads {}, dtype {}, cache {}, math {}, depth {}\n",
                     info.device, info.threads, to_string(info.dtype), kv_type_name(info),
                     to_string(info.math), result.depth) +
         describe_test("prompt", result.prompt) + describe_test("generation", result.generation) +
         describe_replies(result.replies) + describe_ceilings(result.ceilings) +
         fmt::format("load        {:.2f} s\n", result.load_seconds) +
         fmt::format("memory      {} at peak, {} of weights\n", format_bytes(result.peak_bytes),
                     format_bytes(info.weight_bytes));
}

}  // namespace

void print_bench_report(const BenchResult& result, bool as_json) {
  if (as_json) {
    print_json(bench_json(result));
  } else {
    print_result(describe_bench(result));
  }
}

}  // namespace bitlens::cli
