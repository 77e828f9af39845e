#include "encodings/bit_stream.h"

#include <numeric>
#include <type_traits>

namespace bitlens {
namespace {

template <int kBits>
void read_codes(const uint8_t* __restrict stream, int64_t count, uint8_t* __restrict codes) {
  constexpr int kBytes = std::lcm(kBits, 8) / 8;  // The shortest run of whole codes.
  constexpr int kCodes = 8 * kBytes / kBits;
  constexpr int kMask = (1 << kBits) - 1;
  for (int64_t run = 0; run < count / kCodes; ++run) {
    std::conditional_t<kBytes == 1, uint8_t, uint64_t> word = 0;
    for (int i = 0; i < kBytes; ++i) word |= uint64_t{stream[run * kBytes + i]} << (8 * i);
    for (int i = 0; i < kCodes; ++i) codes[run * kCodes + i] = word >> (kBits * i) & kMask;
  }
  for (int64_t i = count / kCodes * kCodes; i < count; ++i) {
    const int64_t bit = i * kBits;
    const int two_bytes = stream[bit / 8] | stream[(bit + kBits - 1) / 8] << 8;
    codes[i] = two_bytes >> (bit % 8) & kMask;
  }
}

}  // namespace

void read_bit_stream(const std::byte* stream, int bits, int64_t count, uint8_t* codes) {
  constexpr decltype(&read_codes<1>) kReaders[] = {read_codes<1>, read_codes<2>, read_codes<3>,
                                                   read_codes<4>, read_codes<5>, read_codes<6>,
                                                   read_codes<7>, read_codes<8>};
  kReaders[bits - 1](reinterpret_cast<const uint8_t*>(stream), count, codes);
}

void write_bit_stream(const uint8_t* codes, int bits, int64_t count, std::byte* stream) {
  uint32_t pending = 0;
  int pending_bits = 0;
  for (int64_t i = 0; i < count; ++i) {
    pending |= codes[i] << pending_bits;
    for (pending_bits += bits; pending_bits >= 8; pending_bits -= 8, pending >>= 8)
      *stream++ = static_cast<std::byte>(pending);
  }
}

}  // namespace bitlens
