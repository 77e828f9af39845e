#pragma once

// One instruction set's kernels; the table in ../kernels.h says what each does. They come in three
// families, and a set that adds nothing to a family borrows it from the set that it extends. Each
// family is declared in the namespace of the set that compiles it: see cmake/kernels.cmake.

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/vector.h"

namespace bitlens::cpu::BITLENS_ROW_ISA {

void copy(Row from, Row to);
void add(Row addend, float weight, Row sum);
NormStatistics measure_norm(Row input, const Norm& norm);
void normalize(Row input, const Norm& norm, NormStatistics statistics, DType dtype, Row output);
void activate(Nonlinearity f, Row gate, Row up);
void rotate(Row heads, int64_t head_width, const float* table, int64_t pairs, Pairing pairing);
void scale(Row values, float factor, float cap);
void convolve(const Convolution& convolution, int64_t first, int64_t end);
void scan(const Scan& scan, int64_t first, int64_t end);
void linear_attention(const LinearAttention& job, int64_t head);
void softmax(float* values, int64_t count, float scale);
uint16_t quantize_group(Row values, int8_t* codes);
void decode_group(const std::byte* group, int64_t count, float* values);
void multiply_keys(const CacheProduct& product);
void multiply_values(const CacheProduct& product);
void finish(const Epilogue& epilogue);

}  // namespace bitlens::cpu::BITLENS_ROW_ISA

namespace bitlens::cpu::BITLENS_INTEGER_ISA {

void prepare(Row input, const PreparedInput& to);
void multiply_integers(const PanelProduct& product);
int64_t spin_bytes(int64_t rounds);
int64_t spin_floats(int64_t rounds);
uint32_t stream(const std::byte* memory, int64_t bytes);

}  // namespace bitlens::cpu::BITLENS_INTEGER_ISA

namespace bitlens::cpu::BITLENS_FLOAT_ISA {

void decode_chunk(const PanelFormat& format, const std::byte* panel, int64_t chunk, float* values);
void multiply_decoded(const PanelProduct& product);
void multiply_floats(const FloatProduct& product);

}  // namespace bitlens::cpu::BITLENS_FLOAT_ISA

namespace bitlens::cpu::BITLENS_ISA {

/// How many of `left` tokens the next tile takes. The last two tiles share what is left, because a
/// narrow tile is inefficient.
constexpr int64_t next_tile_tokens(int64_t left, int64_t most) {
  return left > most && left < 2 * most ? (left + 1) / 2 : lesser(left, most);
}

}  // namespace bitlens::cpu::BITLENS_ISA
