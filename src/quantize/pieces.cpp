#include "quantize/pieces.h"

#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"
#include "encodings/bit_stream.h"
#include "encodings/ggml_types.h"

namespace bitlens {
namespace {

void write_rows(const Piece& piece, int64_t first, int64_t count, const StagedFile& file) {
  FieldBuffer buffer(piece.matrix ? piece.matrix->columns() : 0);
  std::vector<std::string> packed;
  packed.reserve(piece.tensors.size());
  for (const OutputTensor& tensor : piece.tensors)
    packed.emplace_back(count * tensor.row_bytes, '\0');
  for (int64_t row = 0; row < count; ++row) {
    if (piece.matrix)
      with_context(piece.tensors[0].name,
                   [&] { piece.matrix->split_row(first + row, buffer.fields()); });
    for (size_t index = 0; index < packed.size(); ++index) {
      const OutputTensor& tensor = piece.tensors[index];
      tensor.pack(buffer.fields(),
                  reinterpret_cast<std::byte*>(&packed[index][row * tensor.row_bytes]));
    }
  }
  for (size_t index = 0; index < packed.size(); ++index) {
    const OutputTensor& tensor = piece.tensors[index];
    file.write_at(tensor.offset + first * tensor.row_bytes, packed[index]);
  }
}

}  // namespace

Piece Piece::dense(std::string name, std::vector<int64_t> shape, StoredMatrixPtr matrix) {
  const int64_t size = matrix->columns() * size_of(matrix->layout().dtype);
  const auto copy = [size](const Fields& row, std::byte* bytes) {
    std::memcpy(bytes, row.codes, size);
  };
  return {matrix, {{std::move(name), matrix->encoding(), std::move(shape), size, copy}}};
}

Piece Piece::ggml_blocks(const std::string& name, const std::vector<int64_t>& shape,
                         const StoredMatrixPtr& matrix) {
  const GgmlType& type = *find_ggml_type_named(matrix->encoding());
  const int64_t blocks = matrix->columns() / type.block_columns;
  const auto pack = [&type, blocks](const Fields& row, std::byte* bytes) {
    type.join_blocks(row, blocks, bytes);
  };
  return {matrix, {{name, matrix->encoding(), shape, blocks * type.block_bytes, pack}}};
}

Piece Piece::constant(std::string name, std::string type, std::vector<int64_t> shape,
                      std::string bytes) {
  const int64_t size = std::ssize(bytes);
  const auto copy = [content = std::move(bytes)](const Fields& /*row*/, std::byte* to) {
    std::memcpy(to, content.data(), content.size());
  };
  return {nullptr, {{std::move(name), std::move(type), std::move(shape), size, copy}}};
}

Piece Piece::floats(std::string name, std::vector<int64_t> shape, std::span<const float> values) {
  return constant(std::move(name), "F32", std::move(shape),
                  {reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

uint64_t Piece::bytes() const {
  uint64_t total = 0;
  for (const OutputTensor& tensor : tensors) total += rows() * tensor.row_bytes;
  return total;
}

std::function<void(const Fields&, std::byte*)> pack_patterns(uint32_t* Fields::*field,
                                                             int64_t count, DType dtype) {
  return [=](const Fields& row, std::byte* bytes) {
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(bytes + i * size_of(dtype), row.*field + i, size_of(dtype));
  };
}

std::function<void(const Fields&, std::byte*)> pack_bit_stream(int64_t count, int bits) {
  return
      [=](const Fields& row, std::byte* bytes) { write_bit_stream(row.codes, bits, count, bytes); };
}

std::function<void(const Fields&, std::byte*)> pack_high_nibble_first(int64_t count) {
  return [=](const Fields& row, std::byte* bytes) {
    for (int64_t i = 0; i < count; i += 2)
      bytes[i / 2] = static_cast<std::byte>(row.codes[i] << 4 | row.codes[i + 1]);
  };
}

PieceWriter::PieceWriter(std::span<const Piece> all, const QuantizeOptions& options)
    : options_(options), pool_(options.threads) {
  for (const Piece& piece : all) {
    bytes_ += piece.bytes();
    weights_ += piece.weights();
  }
}

void PieceWriter::write(const Piece& piece, const StagedFile& file) {
  if (!piece.matrix) return write_rows(piece, 0, 1, file);
  constexpr int64_t kWeightsPerTask = 1 << 16;
  const int64_t task_rows = divide_up(kWeightsPerTask, piece.matrix->columns());
  const int64_t round_rows = 32 * task_rows * pool_.size();  // Between reports.
  for (int64_t first = 0; first < piece.rows(); first += round_rows) {
    const int64_t rows = std::min(round_rows, piece.rows() - first);
    pool_.run(divide_up(rows, task_rows), [&](int64_t task, int /*thread*/) {
      const int64_t skipped = task * task_rows;
      write_rows(piece, first + skipped, std::min(task_rows, rows - skipped), file);
    });
    done_ += rows * piece.matrix->columns();
    if (options_.on_progress) options_.on_progress(done_, weights_, piece.tensors[0].name);
  }
  piece.matrix->evict();
}

}  // namespace bitlens
