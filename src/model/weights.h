#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "backends/tensors.h"
#include "model/binding.h"

namespace bitlens {

/// A model's weights, resident on a back end, by the part of the spec that each fills.
class Weights {
 public:
  struct Array {
    const float* values = nullptr;
    const float* bias = nullptr;
    float first = 0;  ///< The first value, on the host.
  };

  /// Matrices that are resident already, and that outlive the weights that use them.
  using Borrowed = std::unordered_map<const LinearSpec*, const Matrix*>;

  Weights(Inventory inventory, const StoredWeights& stored, Backend& backend,
          const Borrowed& borrowed = {});

  const Inventory& inventory() const { return inventory_; }

  const Matrix& matrix(const LinearSpec& linear) const { return *linears_.at(&linear).matrix; }
  const float* bias(const LinearSpec& linear) const { return linears_.at(&linear).bias; }
  const Norm& norm(const NormSpec& norm) const { return norms_.at(&norm); }

  const Array& array(const ArraySpec& array) const { return arrays_.at(&array); }
  std::span<const Expert> experts(const std::vector<ExpertSpec>& experts) const {
    return experts_.at(&experts);
  }

  uint64_t bytes() const { return bytes_; }

  /// Exchanges a matrix for another of its shape on the same back end.
  void swap_matrix(const LinearSpec& linear, std::unique_ptr<Matrix>& other);

 private:
  struct Linear {
    const Matrix* matrix = nullptr;
    std::unique_ptr<Matrix> owned;  ///< Null if it is borrowed.
    const float* bias = nullptr;
  };

  /// Null for no values.
  const float* upload(const std::vector<float>& values, Backend& backend);

  Inventory inventory_;
  std::unordered_map<const LinearSpec*, Linear> linears_;
  std::unordered_map<const NormSpec*, Norm> norms_;
  std::unordered_map<const ArraySpec*, Array> arrays_;
  std::unordered_map<const std::vector<ExpertSpec>*, std::vector<Expert>> experts_;
  std::vector<DeviceTensor> vectors_;
  uint64_t bytes_ = 0;
};

}  // namespace bitlens
