#pragma once

#include <string_view>

#include "base/mapped_file.h"
#include "encodings/stored_matrix.h"

namespace bitlens {

/// One of ggml's tensor types. A row is a whole number of blocks, each complete in itself.
struct GgmlType {
  uint32_t id;
  std::string_view name;
  int block_columns;
  int block_bytes;
  Layout layout;
  void (*split_blocks)(const std::byte* blocks, int64_t count, const Fields& fields);
};

/// Every type that is supported.
std::span<const GgmlType> ggml_types();

/// The type with this id. Throws for one that is not supported.
const GgmlType& find_ggml_type(uint32_t id);

/// A matrix of `rows` rows, which `bytes` must hold exactly.
StoredMatrixPtr ggml_matrix(const GgmlType& type, FileBytes bytes, int64_t rows, int64_t columns);

}  // namespace bitlens
