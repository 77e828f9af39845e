#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bitlens/inspect.h"
#include "bitlens/types.h"

namespace bitlens {

/// As in LoadOptions.
struct MatrixOptions {
  Math math = Math::fast;
  std::string device = "cpu";
  int threads = 0;
};

/// How a tensor's data is laid out. No file records this, and it is never guessed.
enum class Orientation : uint8_t {
  out_in,  ///< `[out, in]`, as PyTorch's Linear has it.
  in_out,  ///< Transposed. It stays quantized too, and its products are always exact.
};

/// One tensor, resident as it is stored. Its last dimension is the columns, and all the others
/// together are the rows. Copies share it, and any thread may use it.
class QuantizedMatrix {
 public:
  int64_t inputs() const;
  int64_t outputs() const;
  const std::string& encoding() const;
  uint64_t resident_bytes() const;

  /// `[vectors, outputs()]` products of row-major `[vectors, inputs()]`. Throws for a part of a
  /// vector.
  std::vector<float> multiply(std::span<const float> input) const;

  /// The same, for the bytes of an input of any dtype.
  std::vector<float> multiply(std::span<const std::byte> input, DType dtype) const;

  /// Every value, in the order of the file.
  std::vector<float> decode() const;

 private:
  friend class TensorFile;
  struct State;
  explicit QuantizedMatrix(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
};

/// The tensors of a GGUF, legacy GGML or safetensors checkpoint, which need not be a language
/// model.
class TensorFile {
 public:
  /// Reads the headers of a file or folder.
  explicit TensorFile(const std::filesystem::path& path, const MatrixOptions& options = {});

  std::vector<TensorInfo> tensors() const;

  /// Loads one of tensors(). Its memory is freed with the file and the last of its matrices.
  QuantizedMatrix matrix(std::string_view name,
                         Orientation orientation = Orientation::out_in) const;

 private:
  friend class QuantizedMatrix;
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace bitlens
