#pragma once

#include <string_view>

#include "base/os/mapped_file.h"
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
  /// In place of the last, for an opaque layout.
  void (*decode_blocks)(const std::byte* blocks, int64_t count, float* values);
  /// The reverse of split_blocks, for a type that can be written.
  void (*join_blocks)(const Fields& fields, int64_t count, std::byte* blocks);
};

/// Every type that is supported.
std::span<const GgmlType> ggml_types();

/// The type with this id. Throws for one that is not supported.
const GgmlType& find_ggml_type(uint32_t id);

/// What Ollama means by the id 4, which ggml has retired.
const GgmlType& ollama_mxfp4_type();

/// The type with this name, such as "Q4_K", or null.
const GgmlType* find_ggml_type_named(std::string_view name);

/// The same id in a file older than GGUF, whose GGJT version is given; 0 is GGML or GGMF.
const GgmlType& find_legacy_ggml_type(uint32_t id, int ggjt_version);

/// The size of a matrix. Throws unless its rows are whole blocks.
size_t ggml_bytes(const GgmlType& type, int64_t rows, int64_t columns);

/// A matrix of `rows` rows, which `bytes` must hold exactly. NVFP4 may have `factors`, each of
/// which multiplies an equal run of rows.
StoredMatrixPtr ggml_matrix(const GgmlType& type, FileBytes bytes, int64_t rows, int64_t columns,
                            std::vector<float> factors = {});

}  // namespace bitlens
