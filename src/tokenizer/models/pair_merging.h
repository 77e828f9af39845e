#pragma once

#include <cstddef>
#include <optional>
#include <queue>
#include <tuple>
#include <vector>

namespace bitlens {

/// What two neighbouring symbols can become. The lowest cost is merged first.
template <class Symbol>
struct PairMerge {
  double cost;
  Symbol merged;
};

/// Byte-pair encoding in O(n log n): merges the cheapest pair of neighbours, the leftmost of
/// equals, until `find_merge(left, right)` gives nothing for every pair.
template <class Symbol, class FindMerge>
std::vector<Symbol> merge_pairs(std::vector<Symbol> symbols, const FindMerge& find_merge) {
  // A symbol is known by the position of its first part. It covers the positions up to its `end`.
  struct Extent {
    size_t previous;
    size_t end;
    bool absorbed = false;
  };
  struct Candidate {
    PairMerge<Symbol> merge;
    size_t left;
    size_t end;

    bool operator<(const Candidate& other) const {
      return std::tie(merge.cost, left) > std::tie(other.merge.cost, other.left);
    }
  };

  const size_t count = symbols.size();
  if (count < 2) return symbols;
  std::vector<Extent> extents(count);
  for (size_t i = 0; i < count; ++i) extents[i] = {i - 1, i + 1};

  std::priority_queue<Candidate> candidates;
  const auto consider_pair_at = [&](size_t left) {
    const size_t right = extents[left].end;
    if (right == count) return;
    const std::optional<PairMerge<Symbol>> merge = find_merge(symbols[left], symbols[right]);
    if (merge) candidates.push({*merge, left, extents[right].end});
  };
  for (size_t i = 0; i < count; ++i) consider_pair_at(i);

  while (!candidates.empty()) {
    const Candidate best = candidates.top();
    candidates.pop();
    Extent& left = extents[best.left];
    const bool stale = left.absorbed || left.end == count || extents[left.end].end != best.end;
    if (stale) continue;

    symbols[best.left] = best.merge.merged;
    extents[left.end].absorbed = true;
    left.end = best.end;
    if (left.end < count) extents[left.end].previous = best.left;
    if (best.left > 0) consider_pair_at(left.previous);
    consider_pair_at(best.left);
  }

  size_t kept = 0;
  for (size_t i = 0; i < count; i = extents[i].end) symbols[kept++] = symbols[i];
  symbols.resize(kept);
  return symbols;
}

}  // namespace bitlens
