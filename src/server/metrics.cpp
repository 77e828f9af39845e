#include "server/metrics.h"

#include <fmt/format.h>

namespace bitlens::server {
namespace {

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP bitlens_{0} {2}\n# TYPE bitlens_{0} {1}\n", name, type, help);
}

std::string single(std::string_view name, uint64_t value, std::string_view help) {
  return heading(name, name.ends_with("_total") ? "counter" : "gauge", help) +
         fmt::format("bitlens_{} {}\n", name, value);
}

}  // namespace

void Metrics::Histogram::observe(double seconds) {
  for (size_t bucket = 0; bucket < kBounds.size(); ++bucket)
    within[bucket] += seconds <= kBounds[bucket] ? 1 : 0;
  ++count;
  sum += seconds;
}

std::string Metrics::Histogram::report(std::string_view name, std::string_view help) const {
  std::string text = heading(name, "histogram", help);
  for (size_t bucket = 0; bucket < kBounds.size(); ++bucket)
    text +=
        fmt::format("bitlens_{}_bucket{{le=\"{}\"}} {}\n", name, kBounds[bucket], within[bucket]);
  text += fmt::format("bitlens_{}_bucket{{le=\"+Inf\"}} {}\n", name, count);
  return text + fmt::format("bitlens_{0}_sum {1}\nbitlens_{0}_count {2}\n", name, sum, count);
}

void Metrics::count_response(int status) {
  const std::lock_guard lock(mutex_);
  ++responses_[status];
}

void Metrics::time_first_token(double seconds) {
  const std::lock_guard lock(mutex_);
  first_token_.observe(seconds);
}

void Metrics::time_completion(double seconds) {
  const std::lock_guard lock(mutex_);
  completion_.observe(seconds);
}

std::string Metrics::report(const Scheduler* scheduler) const {
  const SchedulerStatistics now =
      scheduler != nullptr ? scheduler->statistics() : SchedulerStatistics();
  const uint64_t limit = scheduler != nullptr ? scheduler->options().cache_bytes : 0;
  std::string text =
      single("requests_running", now.running, "Choices being computed.") +
      single("requests_waiting", now.waiting, "Choices in the queue.") +
      single("cache_bytes", now.cache_bytes, "Memory of running and cached sequences.") +
      single("cache_limit_bytes", limit, "The limit on that.") +
      single("prompt_tokens_total", now.prompt_tokens, "Tokens of prompts.") +
      single("cached_prompt_tokens_total", now.reused_tokens, "Those found in a cache.") +
      single("generated_tokens_total", now.generated_tokens, "Tokens drawn.") +
      single("drafted_tokens_total", now.draft_counts.drafted, "Guessed tokens that were run.") +
      single("accepted_tokens_total", now.draft_counts.accepted, "Those that came true.") +
      single("steps_total", now.steps, "Forward passes.") +
      single("step_tokens_total", now.step_tokens, "Tokens in forward passes.") +
      single("cancellations_total", now.cancellations, "Choices whose client left.") +
      single("preemptions_total", now.preemptions, "Choices sent back to the queue for memory.");

  const std::lock_guard lock(mutex_);
  text += heading("responses_total", "counter", "HTTP responses.");
  for (const auto& [status, count] : responses_)
    text += fmt::format("bitlens_responses_total{{status=\"{}\"}} {}\n", status, count);
  return text + first_token_.report("first_token_seconds", "From a request to its first token.") +
         completion_.report("completion_seconds", "From a request to its last token.");
}

}  // namespace bitlens::server
