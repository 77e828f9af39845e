// Low-rank products, for a device that has only the core: each factor is an ordinary matrix.

#include <cstring>

#include "backends/tensors.h"

namespace bitlens {
namespace {

class HostFactor final : public StoredMatrix {
 public:
  HostFactor(std::span<const float> values, int64_t row_count)
      : StoredMatrix({row_count,
                      std::ssize(values) / row_count,
                      "F32",
                      values.size_bytes(),
                      {.kind = Layout::Kind::dense, .dtype = DType::f32}}),
        values_(values.begin(), values.end()) {}

  void split_row(int64_t row, const Fields& fields) const override {
    std::memcpy(fields.codes, &values_[row * columns()], columns() * sizeof(float));
  }

  void evict() const override {}

 private:
  std::vector<float> values_;
};

struct FactorPair final : Matrix {
  FactorPair(const LowRankFactors& factors, Backend& backend)
      : Matrix(factors.rows(), factors.columns()),
        down(backend.load(std::make_shared<HostFactor>(factors.down, factors.rank))),
        up(backend.load(std::make_shared<HostFactor>(factors.up, factors.rows()))) {}

  uint64_t bytes() const override { return down->bytes() + up->bytes(); }

  std::unique_ptr<Matrix> down;
  std::unique_ptr<Matrix> up;
};

}  // namespace

std::unique_ptr<Matrix> Backend::load_low_rank(const LowRankFactors& factors) {
  return std::make_unique<FactorPair>(factors, *this);
}

void Backend::add_low_rank(const Tensor& input, const Matrix& factors, const Tensor& output) {
  const auto& pair = static_cast<const FactorPair&>(factors);
  const DeviceTensor wide(*this, DType::f32, input.rows, input.columns);
  const DeviceTensor narrow(*this, DType::f32, input.rows, pair.down->rows());
  const DeviceTensor update(*this, DType::f32, input.rows, pair.rows());
  copy(input, wide);
  multiply(wide, {.weights = pair.down.get(), .output = narrow}, true);
  multiply(narrow, {.weights = pair.up.get(), .output = update}, true);
  add(update, output);
}

}  // namespace bitlens
