#pragma once

// GPTQ, AWQ and compressed-tensors: weight = scale · (code − zero), with a scale and a zero for
// each group of a row. They differ only in how they pack integers into 32-bit words.

#include <optional>

#include "base/os/mapped_file.h"
#include "encodings/stored_matrix.h"

namespace bitlens {

/// A `[rows, columns]` table of small integers in 32-bit words, lowest bits first.
struct PackedTable {
  /// Which integers share a word.
  enum class Along : uint8_t { row, column };
  enum class Order : uint8_t {
    stream,       ///< One after another, crossing from word to word.
    whole_words,  ///< As many as fit each word.
    awq,          ///< Nibbles 0 to 7 hold integers 0, 2, 4, 6, 1, 3, 5, 7.
  };

  FileBytes words;
  Along along = Along::row;
  Order order = Order::stream;
  /// In words: from one row or column to the next, and from one of its words to the next.
  int64_t line_stride = 0;
  int64_t word_stride = 0;

  /// The words that `count` integers take.
  static int64_t words_for(int64_t count, int bits, Order order);
};

/// The tensors of one module. Their sizes must agree with the other members.
struct PackedIntegerParts {
  std::string scheme;  ///< Such as "gptq".
  int64_t rows = 0;
  int64_t columns = 0;
  int bits = 0;
  int64_t group = 0;  ///< Columns in each but the last.
  PackedTable codes;
  std::optional<PackedTable> zeros;  ///< `[rows, groups]`. Absent: 2^(bits − 1).
  int zero_shift = 0;                ///< Added to a stored zero, modulo 2^bits.
  FileBytes scales;
  DType scale_dtype = DType::f16;
  bool scales_by_group = false;  ///< `[groups, rows]` instead of `[rows, groups]`.
  /// The group of each column, where that is not column / group.
  std::vector<int32_t> column_groups;
};

/// Throws for a column whose group does not exist.
StoredMatrixPtr packed_integer_matrix(PackedIntegerParts parts);

}  // namespace bitlens
