#pragma once

// AVX-512 F, BW, DQ and VL, with or without VNNI and BF16. See scalar.h for what the functions
// mean.

// GCC 12 takes the intrinsics' deliberately undefined operands for mistakes.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "backends/cpu/simd/types.h"

namespace bitlens::cpu::BITLENS_ISA {

constexpr int kTileVectors = 4;
constexpr int kFloatTileTokens = 6;
constexpr int kIntegerTileTokens = 6;

inline Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }

inline Floats maximum(Floats a, Floats b) { return _mm512_max_ps(a, b); }

inline Words load_halves(const std::byte* from) {
  return as<Words>(_mm512_cvtepu16_epi32(_mm256_loadu_epi16(from)));
}

inline Ints load_signed_bytes(const std::byte* from) {
  return as<Ints>(_mm512_cvtepi8_epi32(_mm_loadu_epi8(from)));
}

inline void store_halves(Words words, std::byte* to) {
  _mm256_storeu_epi16(to, _mm512_cvtepi32_epi16(as<__m512i>(words)));
}

inline void store_bytes(Words words, int8_t* to) {
  _mm_storeu_epi8(to, _mm512_cvtepi32_epi8(as<__m512i>(words)));
}

inline Floats load_f16(const std::byte* from) { return _mm512_cvtph_ps(_mm256_loadu_epi16(from)); }

inline void store_f16(Floats values, std::byte* to) {
  _mm256_storeu_epi16(to, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

inline Words multiply_byte_pairs(Words codes, Words inputs) {
  return as<Words>(_mm512_maddubs_epi16(as<__m512i>(codes), as<__m512i>(inputs)));
}

inline Ints multiply_word_pairs(Words a, Words b) {
  return as<Ints>(_mm512_madd_epi16(as<__m512i>(a), as<__m512i>(b)));
}

#ifdef __AVX512VNNI__
inline Ints vnni_bytes(Ints sum, Words codes, Words inputs) {
  return as<Ints>(_mm512_dpbusd_epi32(as<__m512i>(sum), as<__m512i>(codes), as<__m512i>(inputs)));
}

inline Ints vnni_words(Ints sum, Words a, Words b) {
  return as<Ints>(_mm512_dpwssd_epi32(as<__m512i>(sum), as<__m512i>(a), as<__m512i>(b)));
}
#endif

#ifdef __AVX512BF16__
#define BITLENS_HAS_BF16_PAIRS
inline Floats dot_pairs(Floats sum, Floats a, Floats b) {
  return _mm512_dpbf16_ps(sum, as<__m512bh>(a), as<__m512bh>(b));
}
#endif

inline Floats look_up_floats(const float* table, Words codes) {
  return _mm512_permutexvar_ps(as<__m512i>(codes), _mm512_loadu_ps(table));
}

inline Words gather(const uint32_t* table, const uint32_t* indices) {
  return as<Words>(_mm512_i32gather_epi32(_mm512_loadu_si512(indices), table, 4));
}

class ByteTable {
 public:
  explicit ByteTable(const uint8_t* table)
      : table_(_mm512_broadcast_i32x4(_mm_loadu_epi8(table))) {}

  Words operator()(Words codes) const {
    return as<Words>(_mm512_shuffle_epi8(table_, as<__m512i>(codes)));
  }

 private:
  __m512i table_;
};

class WordTable {
 public:
  /// The permute reads five bits, so the table is there twice.
  explicit WordTable(const int16_t* table)
      : table_(_mm512_broadcast_i64x4(_mm256_loadu_epi16(table))) {}

  Words operator()(Words codes) const {
    return as<Words>(_mm512_permutexvar_epi16(as<__m512i>(codes), table_));
  }

 private:
  __m512i table_;
};

}  // namespace bitlens::cpu::BITLENS_ISA

#include "backends/cpu/simd/x86_dot.h"
