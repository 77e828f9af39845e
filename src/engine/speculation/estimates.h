#pragma once

// What speculation measures as it goes. Both estimates forget, so they follow the text and the
// load.

#include <algorithm>
#include <cstdint>

namespace bitlens {

/// How often one kind of guess comes true.
class Acceptance {
 public:
  explicit Acceptance(double prior = 0.5) : prior_(prior) {}

  double chance() const { return (hits_ + kPriorTrials * prior_) / (trials_ + kPriorTrials); }

  void observe(bool is_hit) {
    fade();
    hits_ += is_hit ? 1 : 0;
    trials_ += 1;
  }

  /// Moves a little towards the prior, so that a source that has stopped paying is tried again.
  void fade() {
    hits_ *= kKept;
    trials_ *= kKept;
  }

 private:
  static constexpr double kPriorTrials = 4;
  static constexpr double kKept = 0.98;

  double prior_;
  double hits_ = 0;
  double trials_ = 0;
};

/// The seconds of a step, as a straight line over its tokens.
class StepTimes {
 public:
  bool is_known() const { return weight_ > 0; }

  /// What one more token adds.
  double slope() const {
    // Until steps of several sizes have been seen, a token is taken to add a fifth of a step of
    // one.
    const double prior = mean_seconds_ / (4 + mean_tokens_);
    constexpr double kPriorVariance = 0.5;
    return std::max((covariance_ + kPriorVariance * prior) / (variance_ + kPriorVariance),
                    prior / 8);
  }

  double seconds(int64_t tokens) const {
    const auto count = static_cast<double>(tokens);
    return std::max(mean_seconds_ + slope() * (count - mean_tokens_), slope() * count);
  }

  void observe(int64_t tokens, double measured) {
    if (is_known()) measured = std::min(measured, 2 * seconds(tokens));  // A stall says little.
    weight_ = 0.97 * weight_ + 1;
    const double share = 1 / weight_;
    const double more_tokens = static_cast<double>(tokens) - mean_tokens_;
    const double more_seconds = measured - mean_seconds_;
    mean_tokens_ += share * more_tokens;
    mean_seconds_ += share * more_seconds;
    variance_ = (1 - share) * (variance_ + share * more_tokens * more_tokens);
    covariance_ = (1 - share) * (covariance_ + share * more_tokens * more_seconds);
  }

 private:
  double weight_ = 0;
  double mean_tokens_ = 0;
  double mean_seconds_ = 0;
  double variance_ = 0;
  double covariance_ = 0;
};

}  // namespace bitlens
