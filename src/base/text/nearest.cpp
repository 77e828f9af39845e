#include "base/text/nearest.h"

#include <algorithm>
#include <numeric>

namespace bitlens {

size_t edit_cost(std::string_view wanted, std::string_view name) {
  constexpr size_t kMissing = 1;
  constexpr size_t kWrong = 4;
  std::vector<size_t> costs(name.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const char letter : wanted) {
    size_t diagonal = costs[0];
    costs[0] += kWrong;
    for (size_t i = 1; i < costs.size(); ++i) {
      const size_t replaced = diagonal + (letter == name[i - 1] ? 0 : kWrong);
      diagonal = costs[i];
      costs[i] = std::min({replaced, costs[i] + kWrong, costs[i - 1] + kMissing});
    }
  }
  return costs.back();
}

std::vector<std::string> nearest_names(std::string_view wanted, std::span<const std::string> names,
                                       size_t count) {
  constexpr size_t kLongest = 100;
  std::vector<std::pair<size_t, size_t>> ranked;
  ranked.reserve(names.size());
  for (size_t index = 0; index < names.size(); ++index)
    ranked.emplace_back(edit_cost(wanted.substr(0, kLongest), names[index]), index);
  std::ranges::sort(ranked);
  ranked.resize(std::min(count, ranked.size()));

  std::vector<std::string> nearest;
  nearest.reserve(ranked.size());
  for (const auto& [cost, index] : ranked) nearest.push_back(names[index]);
  return nearest;
}

}  // namespace bitlens
