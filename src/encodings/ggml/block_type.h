#pragma once

#include "base/dtype.h"
#include "encodings/ggml_types.h"

namespace bitlens::ggml {

/// A block holds one group, unless it says otherwise.
template <class Block>
constexpr int columns_of() {
  if constexpr (requires { Block::kColumns; }) return Block::kColumns;
  return Block::kLayout.group;
}

template <class Block>
void split_blocks(const std::byte* blocks, int64_t count, const Fields& row_fields) {
  const Fields fields = row_fields;  // A local copy cannot alias the bytes being written.
  for (int64_t i = 0; i < count; ++i) {
    const auto block = load_unaligned<Block>(blocks + i * sizeof(Block));
    block.split(fields.from(i * columns_of<Block>(), Block::kLayout));
  }
}

/// `Block` is a struct with the block's own bytes as members, like those in this folder.
template <class Block>
constexpr GgmlType block_type(uint32_t id, std::string_view name) {
  return {id, name, columns_of<Block>(), sizeof(Block), Block::kLayout, split_blocks<Block>};
}

}  // namespace bitlens::ggml
