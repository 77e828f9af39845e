#pragma once

#include <atomic>
#include <random>
#include <vector>

#include "backends/backend.h"
#include "base/dtype.h"

namespace bitlens::testing {

using Values = std::vector<float>;

/// Roughly normal values. The standard distributions differ between libraries, and this does not.
inline Values random_values(std::mt19937& random, int64_t count, float deviation = 1) {
  Values values(count);
  for (float& value : values) {
    for (int i = 0; i < 3; ++i) value += static_cast<float>(random() % 20001) / 10000 - 1;
    value *= deviation;
  }
  return values;
}

inline float rounded(float value, DType dtype) { return from_bits(to_bits(value, dtype), dtype); }

/// A tensor that owns its memory.
class OwnedTensor : public Tensor {
 public:
  OwnedTensor(Backend& backend, DType type, int64_t height, int64_t width,
              const Values& values = {})
      : Tensor{nullptr, type, height, width},
        backend_(&backend),
        memory_(backend.allocate(height * width * size_of(type))) {
    data = memory_.get();
    if (!values.empty()) backend.write(values.data(), *this);
  }

  float* floats() const { return reinterpret_cast<float*>(data); }

  Values values() const {
    Values values(size());
    backend_->read(*this, values.data());
    return values;
  }

 private:
  Backend* backend_;
  Memory memory_;
};

/// Seeded random fields of any layout.
class RandomMatrix final : public StoredMatrix {
 public:
  RandomMatrix(const Layout& layout, int64_t rows, int64_t columns, uint32_t seed)
      : StoredMatrix({rows, columns, "random", 0, layout}), seed_(seed) {}

  void split_row(int64_t row, const Fields& fields) const override {
    std::mt19937 random(seed_ + row);
    const Layout& kind = layout();
    const auto real = [&] { return to_bits(random_values(random, 1, 0.01F)[0], kind.dtype); };
    if (kind.kind == Layout::Kind::dense) {
      for (int64_t i = 0; i < columns(); ++i) {
        const uint32_t bits = real();
        std::memcpy(fields.codes + i * size_of(kind.dtype), &bits, size_of(kind.dtype));
      }
      return;
    }
    // Every third row has only the largest code, which is what would overflow a narrow sum.
    const uint32_t largest = (1U << kind.bits) - 1;
    const bool is_e4m3 = kind.kind == Layout::Kind::e4m3;
    for (int64_t i = 0; i < columns(); ++i) {
      fields.codes[i] =
          (row % 3 == 2 ? largest : random() & largest) & (is_e4m3 ? 0xfe : 0xff);  // No NaN.
    }
    for (int64_t i = 0; i * kind.group < columns(); ++i) {
      fields.scales[i] = real();
      fields.offsets[i] = real();
      if (kind.has_zero_points) fields.sub_offsets[i] = random() % (largest * 3 / 4);
    }
    for (int64_t i = 0; kind.sub_group > 0 && i < columns() / kind.sub_group; ++i) {
      fields.sub_scales[i] = random_sub_scale(random);
      fields.sub_offsets[i] = random() % (1U << kind.sub_bits);
    }
    for (int64_t i = 0; kind.grid.width > 0 && i < columns() / kind.grid.width; ++i) {
      fields.indices[i] = random() % (1U << kind.grid.index_bits);
    }
  }

  void decode_row(int64_t row, float* values) const override {
    ++decoded_rows;
    StoredMatrix::decode_row(row, values);
  }

  void evict() const override {}

  mutable std::atomic<int64_t> decoded_rows = 0;

 private:
  uint8_t random_sub_scale(std::mt19937& random) const {
    if (layout().sub_scale == Layout::SubScale::e8m0) return 122 + random() % 8;
    if (layout().sub_scale == Layout::SubScale::e4m3) return random() % 80;
    return random() % (1U << layout().sub_bits);
  }

  uint32_t seed_;
};

/// Every value of a resident matrix, as the back end looks rows up.
inline Values resident_values(Backend& backend, const Matrix& matrix) {
  std::vector<Token> ids(matrix.rows());
  for (size_t row = 0; row < ids.size(); ++row) ids[row] = static_cast<Token>(row);
  const OwnedTensor output(backend, DType::f32, matrix.rows(), matrix.columns());
  backend.embed(matrix, ids, output);
  return output.values();
}

/// Every value of a resident matrix, as a product with the identity gives it.
inline Values multiplied_values(Backend& backend, const Matrix& matrix) {
  const int64_t columns = matrix.columns();
  Values identity(columns * columns);
  for (int64_t i = 0; i < columns; ++i) identity[i * columns + i] = 1;
  const OwnedTensor input(backend, DType::f32, columns, columns, identity);
  const OwnedTensor output(backend, DType::f32, columns, matrix.rows());
  const Plane plane{&matrix, nullptr, output};
  backend.project({.input = input, .planes = {&plane, 1}});

  const Values transposed = output.values();
  Values values(transposed.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = transposed[i % columns * matrix.rows() + i / columns];
  }
  return values;
}

}  // namespace bitlens::testing
