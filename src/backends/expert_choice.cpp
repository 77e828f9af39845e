#include "backends/expert_choice.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace bitlens {
namespace {

/// Removes the best of `candidates`, and returns it.
template <class Merit>
size_t take_best(std::vector<size_t>& candidates, const Merit& merit) {
  const auto best = std::ranges::max_element(candidates, {}, merit);
  const size_t taken = *best;
  candidates.erase(best);
  return taken;
}

std::vector<size_t> numbers_below(size_t count) {
  std::vector<size_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

/// The experts of the best groups, in order.
template <class Score>
std::vector<size_t> competing_experts(const Routing& routing, const Score& score) {
  std::vector<size_t> experts = numbers_below(routing.scores.columns);
  if (routing.groups == 1) return experts;
  const size_t size = experts.size() / routing.groups;
  std::vector<float> merits(routing.groups);
  for (size_t group = 0; group < merits.size(); ++group) {
    std::vector<size_t> members(experts.begin() + group * size,
                                experts.begin() + (group + 1) * size);
    for (size_t rank = 0; rank < std::min<size_t>(2, size); ++rank)
      merits[group] += score(take_best(members, score));
  }
  std::vector<size_t> losers = numbers_below(routing.groups);
  for (int64_t rank = 0; rank < routing.active_groups; ++rank)
    take_best(losers, [&](size_t group) { return merits[group]; });
  std::erase_if(experts,
                [&](size_t expert) { return std::ranges::count(losers, expert / size) > 0; });
  return experts;
}

}  // namespace

void choose_for_token(const Routing& routing, int64_t token) {
  const auto row_of = [&](const Tensor& tensor) {
    return reinterpret_cast<float*>(tensor.at(token));
  };
  const float* scores = row_of(routing.scores);
  const float* logits = row_of(routing.logits);
  float* chosen = row_of(routing.chosen);
  float* weights = row_of(routing.weights);
  const int64_t active = routing.chosen.columns;

  const auto biased = [&](size_t expert) {
    return routing.selection_bias != nullptr ? scores[expert] + routing.selection_bias[expert]
                                             : scores[expert];
  };
  std::vector<size_t> left = competing_experts(routing, biased);
  for (int64_t rank = 0; rank < active; ++rank) {
    const size_t best =
        take_best(left, [&](size_t expert) { return std::pair(biased(expert), logits[expert]); });
    chosen[rank] = static_cast<float>(best);
    weights[rank] = scores[best];
  }
  const float total = routing.renormalizes
                          ? std::accumulate(weights, weights + active, 0.0F) + routing.sum_epsilon
                          : 1;
  for (int64_t rank = 0; rank < active; ++rank) {
    weights[rank] = weights[rank] / total * routing.factor;
    if (routing.expert_scales != nullptr)
      weights[rank] *= routing.expert_scales[static_cast<size_t>(chosen[rank])];
  }
}

}  // namespace bitlens
