#pragma once

// AVX2, FMA and F16C, with or without AVX-VNNI. See scalar.h for what the functions mean.

#include <immintrin.h>

#include "backends/cpu/simd/types.h"

namespace bitlens::cpu::BITLENS_ISA {

constexpr int kTileVectors = 2;
constexpr int kFloatTileTokens = 6;
constexpr int kIntegerTileTokens = 5;

inline Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

inline Floats maximum(Floats a, Floats b) { return _mm256_max_ps(a, b); }

inline __m128i load_128(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}

inline Words load_halves(const std::byte* from) {
  return as<Words>(_mm256_cvtepu16_epi32(load_128(from)));
}

inline Ints load_signed_bytes(const std::byte* from) {
  return as<Ints>(_mm256_cvtepi8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
}

/// Each lane must fit 16 bits.
inline __m128i pack_halves(Words words) {
  const auto lanes = as<__m256i>(words);
  return _mm_packus_epi32(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256(lanes, 1));
}

inline void store_halves(Words words, std::byte* to) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), pack_halves(words & 0xffff));
}

inline void store_bytes(Words words, int8_t* to) {
  const __m128i halves = pack_halves(words & 0xff);
  _mm_storel_epi64(reinterpret_cast<__m128i*>(to), _mm_packus_epi16(halves, halves));
}

inline Floats load_f16(const std::byte* from) { return _mm256_cvtph_ps(load_128(from)); }

inline void store_f16(Floats values, std::byte* to) {
  const __m128i halves = _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), halves);
}

inline Words multiply_byte_pairs(Words codes, Words inputs) {
  return as<Words>(_mm256_maddubs_epi16(as<__m256i>(codes), as<__m256i>(inputs)));
}

inline Ints multiply_word_pairs(Words a, Words b) {
  return as<Ints>(_mm256_madd_epi16(as<__m256i>(a), as<__m256i>(b)));
}

#if defined(BITLENS_EMULATE_VNNI)
// For the tests: the VNNI and BF16 kernels on a CPU that lacks their three instructions.
#define BITLENS_HAS_BF16_PAIRS
inline Floats dot_pairs(Floats sum, Floats a, Floats b) {
  const auto high = [](Floats pair) { return as<Floats>(as<Words>(pair) & 0xffff0000); };
  const auto low = [](Floats pair) { return as<Floats>(as<Words>(pair) << 16); };
  return multiply_add(low(a), low(b), multiply_add(high(a), high(b), sum));
}
inline Ints vnni_bytes(Ints sum, Words codes, Words inputs) {
  const Words ones = Words{} + 0x00010001;
  sum += multiply_word_pairs(multiply_byte_pairs(codes & 0x00ff00ff, inputs), ones);
  return sum + multiply_word_pairs(multiply_byte_pairs(codes & 0xff00ff00, inputs), ones);
}

inline Ints vnni_words(Ints sum, Words a, Words b) { return sum + multiply_word_pairs(a, b); }
#elif defined(__AVXVNNI__)
inline Ints vnni_bytes(Ints sum, Words codes, Words inputs) {
  return as<Ints>(
      _mm256_dpbusd_avx_epi32(as<__m256i>(sum), as<__m256i>(codes), as<__m256i>(inputs)));
}

inline Ints vnni_words(Ints sum, Words a, Words b) {
  return as<Ints>(_mm256_dpwssd_avx_epi32(as<__m256i>(sum), as<__m256i>(a), as<__m256i>(b)));
}
#endif

inline Floats look_up_floats(const float* table, Words codes) {
  const Floats low = _mm256_permutevar8x32_ps(_mm256_loadu_ps(table), as<__m256i>(codes));
  const Floats high = _mm256_permutevar8x32_ps(_mm256_loadu_ps(table + 8), as<__m256i>(codes));
  return _mm256_blendv_ps(low, high, as<Floats>(codes << 28));
}

/// Eight loads beat the gather instruction, by a tenth to a third of a grid's product on Zen 3.
[[gnu::always_inline]] inline Words gather(const uint32_t* table, const uint32_t* indices) {
  const auto one = [&](int lane) {
    return _mm256_set1_epi32(static_cast<int>(table[indices[lane]]));
  };
  const auto two = [&](int lane) { return _mm256_blend_epi32(one(lane), one(lane + 1), 0xaa); };
  const auto four = [&](int lane) { return _mm256_blend_epi32(two(lane), two(lane + 2), 0xcc); };
  return as<Words>(_mm256_blend_epi32(four(0), four(4), 0xf0));
}

class ByteTable {
 public:
  explicit ByteTable(const uint8_t* table) : table_(_mm256_broadcastsi128_si256(load_128(table))) {}

  Words operator()(Words codes) const {
    return as<Words>(_mm256_shuffle_epi8(table_, as<__m256i>(codes)));
  }

 private:
  __m256i table_;
};

/// There is no 16-bit permute, so the entries' low and high bytes are looked up apart.
class WordTable {
 public:
  explicit WordTable(const int16_t* table) {
    const __m128i first = load_128(table);
    const __m128i second = load_128(table + 8);
    const __m128i low_byte = _mm_set1_epi16(0xff);
    low_ = _mm256_broadcastsi128_si256(_mm_packus_epi16(first & low_byte, second & low_byte));
    high_ = _mm256_broadcastsi128_si256(
        _mm_packus_epi16(_mm_srli_epi16(first, 8), _mm_srli_epi16(second, 8)));
  }

  Words operator()(Words codes) const {
    const auto indices = as<__m256i>(codes & 0x000f000f);
    const Words low = as<Words>(_mm256_shuffle_epi8(low_, indices)) & 0x00ff00ff;
    return low | as<Words>(_mm256_slli_epi16(_mm256_shuffle_epi8(high_, indices), 8));
  }

 private:
  __m256i low_;
  __m256i high_;
};

}  // namespace bitlens::cpu::BITLENS_ISA

#include "backends/cpu/simd/x86_dot.h"
