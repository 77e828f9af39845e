#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "encodings/layout.h"

namespace bitlens {

/// A weight matrix as its checkpoint spells it. Each encoding is a subclass, which takes a row
/// apart into the fields of a Layout. Any number of threads may read one at once.
class StoredMatrix {
 public:
  struct Description {
    int64_t rows = 0;
    int64_t columns = 0;
    std::string encoding;  ///< Such as "Q4_K".
    uint64_t bytes = 0;    ///< Scales included.
    Layout layout;
  };

  explicit StoredMatrix(Description description) : description_(std::move(description)) {}
  StoredMatrix(const StoredMatrix&) = delete;
  StoredMatrix& operator=(const StoredMatrix&) = delete;
  virtual ~StoredMatrix() = default;

  int64_t rows() const { return description_.rows; }
  int64_t columns() const { return description_.columns; }
  const std::string& encoding() const { return description_.encoding; }
  uint64_t bytes() const { return description_.bytes; }
  const Layout& layout() const { return description_.layout; }
  bool is_quantized() const { return layout().kind != Layout::Kind::dense; }

  /// Writes the fields of one row. Not for an opaque layout.
  virtual void split_row(int64_t row, const Fields& fields) const = 0;

  /// Writes the `columns()` values of one row. An opaque encoding overrides this.
  virtual void decode_row(int64_t row, float* values) const;

  /// Not null if the fields hold the columns in another order, to make groups contiguous: field i
  /// is then column `order[i]`. decode_row() gives the true order.
  virtual const std::vector<int32_t>* column_order() const { return nullptr; }

  /// Takes the file's pages for this matrix out of resident memory.
  virtual void evict() const = 0;

  /// Every value, row-major. For norm weights and biases: no projection is held like this.
  std::vector<float> decode() const;

 private:
  Description description_;
};

using StoredMatrixPtr = std::shared_ptr<const StoredMatrix>;

/// A view whose row i is row `order[i]` of `matrix`.
StoredMatrixPtr select_rows(StoredMatrixPtr matrix, std::vector<int64_t> order);

/// A view of `count` rows from `first` on.
StoredMatrixPtr slice_rows(StoredMatrixPtr matrix, int64_t first, int64_t count);

/// A view of matrices of one width, one below another. Throws unless they share an encoding.
StoredMatrixPtr stack_rows(std::vector<StoredMatrixPtr> matrices);

/// A view of the same values in rows of `columns`, which must divide them. It is opaque.
StoredMatrixPtr reshape(StoredMatrixPtr matrix, int64_t columns);

/// The encoding with its bit width and group size, for messages: "Q4_0 (4 bits, group 32)".
std::string describe_encoding(const StoredMatrix& matrix);

}  // namespace bitlens
