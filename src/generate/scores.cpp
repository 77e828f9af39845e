#include "generate/scores.h"

#include <algorithm>
#include <cmath>

namespace bitlens {

double log_normalizer(std::span<const float> logits) {
  const float highest = *std::ranges::max_element(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - highest);
  return std::log(total) + highest;
}

ScoredToken score_token(std::span<const float> logits, Token token, int64_t alternatives) {
  const double normalizer = log_normalizer(logits);
  ScoredToken scored{token, logits[token] - normalizer};
  std::vector<ScoredToken>& best = scored.alternatives;
  for (Token other = 0; alternatives > 0 && other < std::ssize(logits); ++other) {
    const double logprob = logits[other] - normalizer;
    if (std::ssize(best) == alternatives) {
      if (logprob <= best.back().logprob) continue;
      best.pop_back();
    }
    best.insert(std::ranges::upper_bound(best, logprob, std::greater(), &ScoredToken::logprob),
                {other, logprob});
  }
  return scored;
}

}  // namespace bitlens
