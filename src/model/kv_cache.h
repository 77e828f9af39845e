#pragma once

#include <vector>

#include "backends/backend.h"
#include "model/spec.h"

namespace bitlens {

/// Every layer's keys and values for one sequence of up to `positions` tokens.
class KvCache {
 public:
  KvCache(const ModelSpec& spec, Backend& backend, DType dtype, int64_t positions);

  const KvStore& layer(int64_t index) const { return stores_[index]; }

  /// The memory that such a cache takes for each token.
  static uint64_t bytes_per_token(const ModelSpec& spec, const Backend& backend, DType dtype);

 private:
  std::vector<Memory> memory_;
  std::vector<KvStore> stores_;
};

}  // namespace bitlens
