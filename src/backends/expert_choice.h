#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace bitlens {

/// One token's Routing, on the host: writes the numbers of its best experts, and their weights.
/// Among equal scores, the higher logit wins, and then the lower number.
inline void choose_for_token(bool renormalizes, std::span<const float> scores, const float* logits,
                             const float* expert_scales, std::span<float> chosen, float* weights) {
  std::vector<size_t> left(scores.size());
  std::iota(left.begin(), left.end(), 0);
  const auto merit = [&](size_t expert) { return std::pair(scores[expert], logits[expert]); };
  for (size_t rank = 0; rank < chosen.size(); ++rank) {
    const auto best = std::ranges::max_element(left, {}, merit);
    chosen[rank] = static_cast<float>(*best);
    weights[rank] = scores[*best];
    left.erase(best);
  }
  const float total = renormalizes ? std::accumulate(weights, weights + chosen.size(), 0.0F) : 1;
  for (size_t rank = 0; rank < chosen.size(); ++rank) {
    weights[rank] /= total;
    if (expert_scales != nullptr) weights[rank] *= expert_scales[static_cast<size_t>(chosen[rank])];
  }
}

}  // namespace bitlens
