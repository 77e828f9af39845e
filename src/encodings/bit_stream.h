#pragma once

// Little-endian streams of codes: code i starts at bit i · bits, and may cross a byte boundary.

#include <cstddef>
#include <cstdint>

namespace bitlens {

/// Writes the first `count` codes of 1 to 8 bits, a byte each.
void read_bit_stream(const std::byte* stream, int bits, int64_t count, uint8_t* codes);

/// The reverse, for codes that fill whole bytes.
void write_bit_stream(const uint8_t* codes, int bits, int64_t count, std::byte* stream);

}  // namespace bitlens
