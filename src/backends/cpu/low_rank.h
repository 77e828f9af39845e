#pragma once

#include "backends/cpu/workers.h"

namespace bitlens::cpu {

/// Two factors, as the f32 tile reads them. A panel of 64 rows would be mostly padding for the
/// first, and a task for one thread.
class LowRankMatrix final : public Matrix {
 public:
  explicit LowRankMatrix(const LowRankFactors& factors);

  uint64_t bytes() const override { return (down_.size() + up_.size()) * sizeof(float); }

  /// See Backend::add_low_rank().
  void add_product(const Tensor& input, const Tensor& output, Workers& workers) const;

 private:
  /// Writes `[tokens][padded rank]`, the part of input × downᵀ from one range of columns.
  void project_down(const Tensor& input, int64_t range, const Kernels& kernels, float* sums) const;

  /// Adds narrow × upᵀ to one range of the output's columns.
  void project_up(const float* narrow, int64_t range, const Kernels& kernels,
                  const Tensor& output) const;

  int64_t rank_;
  int64_t padded_rank_;
  std::vector<float> down_;  ///< `[column][padded rank]`
  std::vector<float> up_;    ///< `[panel][rank][kPanelRows]`
};

}  // namespace bitlens::cpu
