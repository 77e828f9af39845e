#pragma once

#include <vector>

#include "backends/cpu/workers.h"

namespace bitlens::cpu {

/// Runs attention a tile of queries at a time: scores against each page of keys, softmax, then the
/// weighted sum of each page of values. The query heads of a group share each page as it passes.
/// Every sum runs in the order of its elements or keys, so tiling never changes a result.
class Attender {
 public:
  explicit Attender(Workers& workers);

  /// See the functions of Backend with these names.
  void attend(const Attention& attention);
  void score_keys(const Attention& attention, const Tensor& scores);
  void softmax(const Attention& attention, const Tensor& scores);
  void mix_values(const Attention& attention, const Tensor& pattern);

 private:
  struct alignas(128) ThreadState {
    Scratch vectors;
    Scratch weights;
    Scratch spare;
  };

  /// Calls `work(tile)` for tiles that cover every token and head.
  template <class Work>
  void for_each_tile(const Attention& attention, const Work& work);

  Workers& workers_;
  std::vector<ThreadState> threads_;
};

}  // namespace bitlens::cpu
