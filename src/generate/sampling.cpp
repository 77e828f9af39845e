#include "bitlens/sampling.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "base/error.h"

namespace bitlens {

struct Candidate {
  Token token = 0;
  float logit = 0;
  double weight = 0;  ///< The probability relative to the likeliest token's.
};

namespace {

/// A total order, so that every sorting algorithm gives the same result.
bool is_likelier(const Candidate& a, const Candidate& b) {
  return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
}

void check_sampling_options(const SamplingOptions& options) {
  if (!std::isfinite(options.temperature) || options.temperature < 0) {
    fail("temperature must be 0 or more, found {}", options.temperature);
  }
  if (!std::isfinite(options.repetition_penalty) || options.repetition_penalty <= 0) {
    fail("repetition_penalty must be above 0, found {}", options.repetition_penalty);
  }
  if (options.repetition_window < 0) {
    fail("repetition_window must be 0 or more, found {}", options.repetition_window);
  }
  if (options.top_k < 0) fail("top_k must be 0 or more, found {}", options.top_k);
  const auto check_fraction = [](std::string_view name, double value) {
    if (std::isnan(value) || value < 0 || value > 1) {
      fail("{} must be from 0 to 1, found {}", name, value);
    }
  };
  check_fraction("top_p", options.top_p);
  check_fraction("min_p", options.min_p);
  if (!std::isfinite(options.presence_penalty + options.frequency_penalty))
    fail("presence_penalty and frequency_penalty must be finite");
}

Token find_likeliest(std::span<const float> logits) {
  Candidate best{.logit = -std::numeric_limits<float>::infinity()};
  for (Token token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] <= best.logit) continue;
    if (!std::isfinite(logits[token])) fail("the logit of token {} is {}", token, logits[token]);
    best = {token, logits[token]};
  }
  if (std::isinf(best.logit)) fail("there is no token with a finite logit to draw");
  return best.token;
}

}  // namespace

struct Sampler::State {
  SamplingOptions options;
  LogitBias logit_bias;
  std::mt19937_64 random;
  std::map<Token, int64_t> times_drawn;  ///< Kept only for the penalties.
  // Kept between calls to save allocating them.
  std::vector<float> penalized;
  std::vector<Candidate> candidates;

  std::span<const float> penalize(std::span<const float> logits, std::span<const Token> history) {
    constexpr double kLargest = std::numeric_limits<float>::max();
    const double penalty = options.repetition_penalty;
    if (penalty == 1 && times_drawn.empty() && logit_bias.empty()) return logits;
    penalized.assign(logits.begin(), logits.end());
    const auto window = static_cast<size_t>(options.repetition_window);
    for (const Token token : history.last(std::min(history.size(), window))) {
      if (token < 0 || token >= std::ssize(logits) || !std::isfinite(logits[token])) continue;
      // Starting from the original penalizes a token once, however often it occurs.
      const double logit = logits[token];
      const double changed = logit > 0 ? logit / penalty : logit * penalty;
      penalized[token] = static_cast<float>(std::clamp(changed, -kLargest, kLargest));
    }
    const auto add = [&](Token token, double amount) {
      if (token < std::ssize(logits)) penalized[token] += static_cast<float>(amount);
    };
    for (const auto& [token, times] : times_drawn)
      add(token,
          -options.presence_penalty - options.frequency_penalty * static_cast<double>(times));
    for (const auto& [token, bias] : logit_bias) add(token, bias);
    return penalized;
  }

  void keep_top_k(std::span<const float> logits) {
    const int64_t size = std::ssize(logits);
    const int64_t count = options.top_k == 0 ? size : std::min(options.top_k, size);
    candidates.resize(count);
    for (Token token = 0; token < count; ++token) candidates[token] = {token, logits[token]};
    if (count == size) return;

    // The heap's top is the worst candidate, which most tokens lose to in one comparison.
    std::ranges::make_heap(candidates, is_likelier);
    for (auto token = static_cast<Token>(count); token < size; ++token) {
      if (logits[token] <= candidates.front().logit) continue;
      std::ranges::pop_heap(candidates, is_likelier);
      candidates.back() = {token, logits[token]};
      std::ranges::push_heap(candidates, is_likelier);
    }
    std::ranges::sort(candidates, is_likelier);
  }

  double total_weight() const {
    double total = 0;
    for (const Candidate& candidate : candidates) total += candidate.weight;
    return total;
  }

  void keep_top_p_and_min_p() {
    if (options.top_p == 1 && options.min_p == 0) return;
    const double total = total_weight();
    // Tokens below this weigh less than 1 - top_p all together, so they need not be sorted.
    const double tail = (1 - options.top_p) * total / static_cast<double>(candidates.size());
    const double least = std::max(options.min_p, tail);
    std::erase_if(candidates, [&](const Candidate& c) { return c.weight < least; });
    if (options.top_p == 1) return;

    std::ranges::sort(candidates, is_likelier);
    size_t kept = 1;
    double sum = candidates.front().weight;
    while (kept < candidates.size() && sum < options.top_p * total) {
      sum += candidates[kept++].weight;
    }
    candidates.resize(kept);
  }

  Token draw() {
    // The standard fixes the engine's output, but not that of its distributions.
    const double uniform = static_cast<double>(random() >> 11) * 0x1p-53;
    const double target = uniform * total_weight();
    double sum = 0;
    for (const Candidate& candidate : candidates) {
      sum += candidate.weight;
      if (sum > target) return candidate.token;
    }
    return candidates.back().token;
  }

  Token choose(std::span<const float> logits) {
    const Token likeliest = find_likeliest(logits);
    if (options.temperature == 0) return likeliest;
    keep_top_k(logits);
    const double highest = logits[likeliest];
    for (Candidate& candidate : candidates)
      candidate.weight = std::exp((candidate.logit - highest) / options.temperature);
    keep_top_p_and_min_p();
    return draw();
  }
};

Sampler::Sampler(const SamplingOptions& options) : Sampler(options, {}) {}

Sampler::Sampler(const SamplingOptions& options, LogitBias bias)
    : state_(std::make_unique<State>()) {
  check_sampling_options(options);
  for (const auto& [token, amount] : bias) {
    if (token < 0 || std::isnan(amount))
      fail("logit_bias cannot add {} to token {}", amount, token);
  }
  state_->logit_bias = std::move(bias);
  state_->options = options;
  state_->random.seed(options.seed ? *options.seed : std::random_device()());
}

Sampler::Sampler(Sampler&&) noexcept = default;
Sampler& Sampler::operator=(Sampler&&) noexcept = default;
Sampler::~Sampler() = default;

Token Sampler::sample(std::span<const float> logits, std::span<const Token> history) {
  const Token token = state_->choose(state_->penalize(logits, history));
  if (state_->options.presence_penalty != 0 || state_->options.frequency_penalty != 0)
    ++state_->times_drawn[token];
  return token;
}

}  // namespace bitlens
