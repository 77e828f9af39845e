#pragma once

// Integer dot products for both x86 widths, with and without VNNI. The wrapper that includes this
// defines the instructions. See scalar.h for what the functions mean.

namespace bitlens::cpu::BITLENS_ISA {

constexpr int kFullCodeBias = 0;

/// Ends the compiler's view of a running sum. It would otherwise regroup the additions, do every
/// multiplication first, and spill the products.
inline Ints in_register(Ints sum) {
  asm("" : "+v"(sum));
  return sum;
}

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(BITLENS_EMULATE_VNNI)

constexpr bool kSumsPairs = false;

template <int kBits, int kSteps>
Ints dot_bytes(Ints sum, Words codes, Words inputs) {
  return in_register(vnni_bytes(sum, codes, inputs));
}

template <int kBits, int kSteps>
Ints finish_dot(Ints sum) {
  return sum;
}

inline Ints dot_words(Ints sum, Words a, Words b) { return in_register(vnni_words(sum, a, b)); }

#else

constexpr bool kSumsPairs = true;

/// Inputs are quantized so that the two of a pair sum to at most 128 in magnitude. Then no pair of
/// products saturates, and narrow codes can stay in 16 bits for a whole group.
template <int kBits, int kSteps>
constexpr bool kFitsHalves = ((1 << kBits) - 1) * 128 * kSteps <= INT16_MAX;

inline Ints add_halves(Words halves) { return multiply_word_pairs(halves, Words{} + 0x00010001); }

template <int kBits, int kSteps>
Ints dot_bytes(Ints sum, Words codes, Words inputs) {
  using Halves = uint16_t __attribute__((vector_size(kVectorBytes)));
  const Words pairs = multiply_byte_pairs(codes, inputs);
  if constexpr (kFitsHalves<kBits, kSteps>) {
    return in_register(as<Ints>(as<Halves>(sum) + as<Halves>(pairs)));
  } else {
    return in_register(sum + add_halves(pairs));
  }
}

template <int kBits, int kSteps>
Ints finish_dot(Ints sum) {
  return kFitsHalves<kBits, kSteps> ? add_halves(as<Words>(sum)) : sum;
}

inline Ints dot_words(Ints sum, Words a, Words b) {
  return in_register(sum + multiply_word_pairs(a, b));
}

#endif

}  // namespace bitlens::cpu::BITLENS_ISA
