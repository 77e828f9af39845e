#pragma once

// Little-endian streams of codes: code i starts at bit i · bits, and may cross a byte boundary.

#include <cstddef>
#include <cstdint>

namespace bitlens {

/// Writes the first `count` codes of 1 to 8 bits, a byte each.
void read_bit_stream(const std::byte* stream, int bits, int64_t count, uint8_t* codes);

}  // namespace bitlens
