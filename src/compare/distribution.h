#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "generate/scores.h"

namespace bitlens {

inline Token likeliest_of(std::span<const float> logits) {
  return static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
}

/// A model's probabilities for one token.
class Distribution {
 public:
  explicit Distribution(std::span<const float> logits)
      : logits_(logits.begin(), logits.end()), normalizer_(log_normalizer(logits)) {
    probabilities_.reserve(logits.size());
    for (const float logit : logits)
      probabilities_.push_back(std::exp(static_cast<float>(logit - normalizer_)));
  }

  double loss(Token token) const { return normalizer_ - logits_[token]; }
  Token likeliest() const { return likeliest_of(logits_); }

  /// KL(this ‖ the distribution of `logits`), given their log_normalizer().
  double divergence_to(std::span<const float> logits, double normalizer) const {
    const double shift = normalizer - normalizer_;
    double sum = 0;
    for (size_t token = 0; token < logits.size(); ++token)
      sum += probabilities_[token] * (logits_[token] - logits[token] + shift);
    return std::max(sum, 0.0);
  }

 private:
  std::vector<float> logits_;
  std::vector<float> probabilities_;
  double normalizer_;
};

}  // namespace bitlens
