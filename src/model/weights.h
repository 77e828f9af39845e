#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "backends/backend.h"
#include "model/binding.h"

namespace bitlens {

/// A model's weights, resident on a back end, by the part of the spec that each fills.
class Weights {
 public:
  Weights(const ModelSpec& spec, const StoredWeights& stored, Backend& backend);

  const Matrix& matrix(const LinearSpec& linear) const { return *linears_.at(&linear).matrix; }
  const Norm& norm(const NormSpec& norm) const { return norms_.at(&norm); }

  /// The matrix and its bias, as a plane that writes to `output`.
  Plane plane(const LinearSpec& linear, const Tensor& output) const;

  uint64_t bytes() const { return bytes_; }

 private:
  struct Linear {
    std::unique_ptr<Matrix> matrix;
    const float* bias = nullptr;
  };

  /// Null for no values.
  const float* upload(const std::vector<float>& values, Backend& backend);

  std::unordered_map<const LinearSpec*, Linear> linears_;
  std::unordered_map<const NormSpec*, Norm> norms_;
  std::vector<Memory> vectors_;
  uint64_t bytes_ = 0;
};

}  // namespace bitlens
