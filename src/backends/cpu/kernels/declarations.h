#pragma once

// One instruction set's kernels; the table in ../kernels.h says what each does.

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/vector.h"

namespace bitlens::cpu::BITLENS_ISA {

void copy(Row from, Row to);
void add(Row addend, float weight, Row sum);
NormStatistics measure_norm(Row input, const Norm& norm);
void normalize(Row input, const Norm& norm, NormStatistics statistics, DType dtype, Row output);
void activate(Nonlinearity f, Row gate, Row up);
void rotate(Row heads, int64_t head_width, const float* table, int64_t pairs, Pairing pairing);
void scale(Row values, float factor, float cap);
void convolve(const Convolution& convolution, int64_t first, int64_t end);
void scan(const Scan& scan, int64_t first, int64_t end);
void softmax(float* values, int64_t count, float scale);
void prepare(Row input, const PreparedInput& to);
void multiply_integers(const PanelProduct& product);
void multiply_decoded(const PanelProduct& product);
void multiply_floats(const FloatProduct& product);
void finish(const Epilogue& epilogue);
int64_t spin_bytes(int64_t rounds);
int64_t spin_floats(int64_t rounds);
uint32_t stream(const std::byte* memory, int64_t bytes);

/// How many of `left` tokens the next tile takes. The last two tiles share what is left, because a
/// narrow tile is inefficient.
constexpr int64_t next_tile_tokens(int64_t left, int64_t most) {
  return left > most && left < 2 * most ? (left + 1) / 2 : lesser(left, most);
}

}  // namespace bitlens::cpu::BITLENS_ISA
