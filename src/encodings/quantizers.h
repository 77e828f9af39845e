#pragma once

#include <optional>

#include "encodings/stored_matrix.h"

namespace bitlens {

/// The families of encodings that can be written, each with a file format of its own.
enum class Scheme : uint8_t { gguf, mlx, bitsandbytes };

/// An encoding to quantize to.
struct Quantization {
  /// "Q4_0", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K" or "Q6_K". Throws for another name.
  static Quantization ggml(std::string_view name);
  /// MLX's, with scales of the source's type. Throws for a width or group that it does not have.
  static Quantization affine(int64_t bits, int64_t group);
  static Quantization nf4();
  /// No quantization, but rounding to f16 or bf16.
  static Quantization half(DType dtype);

  /// Itself if rows of `columns` divide into its groups, or else what llama.cpp falls back on, or
  /// else none.
  Quantization fitted_to(int64_t columns) const;

  bool is_none() const { return bits == 0; }

  Scheme scheme = Scheme::gguf;
  int bits = 0;  ///< 0: the matrix stays as it is.
  int group = 1;
  std::string_view ggml_name;
  std::optional<DType> rounded_to;
};

/// A view that quantizes an unquantized matrix as its rows are read, rounding as the format's own
/// tool does. `to` must be fitted to it.
StoredMatrixPtr quantize(StoredMatrixPtr source, const Quantization& to);

}  // namespace bitlens
