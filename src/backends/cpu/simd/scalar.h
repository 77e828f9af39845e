#pragma once

// The plain wrapper, for any CPU. It also says what the other wrappers' functions mean.

#include "backends/cpu/simd/types.h"
#include "base/dtype.h"

namespace bitlens::cpu::BITLENS_ISA {

/// A tile holds kTileVectors vectors of rows for this many tokens in registers.
constexpr int kTileVectors = 2;
constexpr int kFloatTileTokens = 4;
constexpr int kIntegerTileTokens = 2;

/// Whether dot_bytes() goes through 16-bit sums of two products, which must not saturate.
constexpr bool kSumsPairs = false;

/// What dot_bytes() subtracts from a code of 8 bits, where it multiplies only signed bytes.
constexpr int kFullCodeBias = 0;

/// a · b + c, fused where the CPU can.
inline Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }

inline Floats maximum(Floats a, Floats b) { return a > b ? a : b; }

/// Widens kLanes 16-bit integers.
inline Words load_halves(const std::byte* from) {
  Words words{};
  for (int i = 0; i < kLanes; ++i) words[i] = load<uint16_t>(from + i * sizeof(uint16_t));
  return words;
}

/// Widens kLanes 8-bit integers, with their signs.
inline Ints load_signed_bytes(const std::byte* from) {
  Ints integers{};
  for (int i = 0; i < kLanes; ++i) integers[i] = (load<uint8_t>(from + i) ^ 128) - 128;
  return integers;
}

/// Stores the low 16 or 8 bits of each lane.
inline void store_halves(Words words, std::byte* to) {
  for (int i = 0; i < kLanes; ++i) store<uint16_t>(words[i], to + i * sizeof(uint16_t));
}

inline void store_bytes(Words words, int8_t* to) {
  for (int i = 0; i < kLanes; ++i) to[i] = static_cast<int8_t>(words[i]);
}

inline Floats load_f16(const std::byte* from) {
  Floats values{};
  for (int i = 0; i < kLanes; ++i) values[i] = f16_to_float(load_halves(from)[i]);
  return values;
}

inline void store_f16(Floats values, std::byte* to) {
  for (int i = 0; i < kLanes; ++i) store(float_to_f16(values[i]), to + i * sizeof(uint16_t));
}

/// Adds, in each lane, four unsigned `codes` of kBits bits times four signed `inputs` to a running
/// sum of at most kSteps steps, which finish_dot() turns into integers.
template <int kBits, int kSteps>
Ints dot_bytes(Ints sum, Words codes, Words inputs) {
  for (int bit = 0; bit < 32; bit += 8) {
    sum += as<Ints>(codes >> bit & 255) * (as<Ints>(inputs << (24 - bit)) >> 24);
  }
  return sum;
}

template <int kBits, int kSteps>
Ints finish_dot(Ints sum) {
  return sum;
}

/// Adds, in each lane, the products of two pairs of signed 16-bit integers.
inline Ints dot_words(Ints sum, Words a, Words b) {
  const Ints low = (as<Ints>(a << 16) >> 16) * (as<Ints>(b << 16) >> 16);
  return sum + low + (as<Ints>(a) >> 16) * (as<Ints>(b) >> 16);
}

/// Looks up the low four bits of each lane.
inline Floats look_up_floats(const float* table, Words codes) {
  Floats values{};
  for (int i = 0; i < kLanes; ++i) values[i] = table[codes[i] & 15];
  return values;
}

/// Looks up one index for each lane in a table of any size.
inline Words gather(const uint32_t* table, const uint32_t* indices) {
  Words entries{};
  for (int i = 0; i < kLanes; ++i) entries[i] = table[indices[i]];
  return entries;
}

/// Looks up each byte, which must be below 16.
class ByteTable {
 public:
  explicit ByteTable(const uint8_t* table) : table_(table) {}

  Words operator()(Words codes) const {
    Words entries{};
    for (int i = 0; i < kLanes; ++i) {
      for (int bit = 0; bit < 32; bit += 8)
        entries[i] |= uint32_t{table_[codes[i] >> bit & 15]} << bit;
    }
    return entries;
  }

 private:
  const uint8_t* table_;
};

/// Looks up the low four bits of each half of each lane.
class WordTable {
 public:
  explicit WordTable(const int16_t* table) : table_(table) {}

  Words operator()(Words codes) const {
    Words pairs;
    for (int i = 0; i < kLanes; ++i) {
      const uint32_t high = static_cast<uint16_t>(table_[codes[i] >> 16 & 15]);
      pairs[i] = static_cast<uint16_t>(table_[codes[i] & 15]) | high << 16;
    }
    return pairs;
  }

 private:
  const int16_t* table_;
};

}  // namespace bitlens::cpu::BITLENS_ISA
