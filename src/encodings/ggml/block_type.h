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

template <class Block>
void join_blocks(const Fields& fields, int64_t count, std::byte* blocks) {
  for (int64_t i = 0; i < count; ++i) {
    Block block{};
    block.join(fields.from(i * columns_of<Block>(), Block::kLayout));
    std::memcpy(blocks + i * sizeof(Block), &block, sizeof(Block));
  }
}

/// `Block` is a struct with the block's own bytes as members, like those in this folder. One that
/// can be written has join() as well as split().
template <class Block>
constexpr GgmlType block_type(uint32_t id, std::string_view name) {
  GgmlType type{id, name, columns_of<Block>(), sizeof(Block), Block::kLayout, split_blocks<Block>};
  if constexpr (requires { &Block::join; }) type.join_blocks = join_blocks<Block>;
  return type;
}

}  // namespace bitlens::ggml
