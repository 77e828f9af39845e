#pragma once

// What each instruction set provides. The sources in kernels/ are compiled once for each, over the
// wrappers in simd/. A kernel runs on one thread and allocates nothing.

#include <cstddef>
#include <cstdint>

#include "backends/cpu/panel_format.h"
#include "backends/operations.h"

namespace bitlens::cpu {

/// Consecutive elements of one dtype.
struct Row {
  std::byte* data = nullptr;
  DType dtype = DType::f32;
  int64_t size = 0;
};

/// 32 activations as scale · code, for integer weights.
struct ByteBlock {
  int8_t codes[kBlockColumns];
  float scale;
  float sum;  ///< Of the values that the codes stand for: what a zero point or offset multiplies.
  float half_sums[2];
};

/// 32 activations as scale · code, for codebook weights. Each quad is in the order 0, 2, 1, 3.
struct WordBlock {
  int16_t codes[kBlockColumns];
  float scale;
};

/// The f32 products take this many columns at a time, which keeps their weights in the L1 cache.
constexpr int64_t kSlabColumns = 64;

/// The forms of a projection's input, each arranged in the order in which a panel reads it.
enum class InputForm : uint8_t {
  floats,  ///< f32 `[slab][token][kSlabColumns]`
  bytes,   ///< ByteBlock `[chunk][token][kChunkBlocks]`
  words,   ///< WordBlock `[chunk][token][kChunkBlocks]`
  pairs,   ///< bf16 `[slab][token][2 · kSlabColumns]`
};

/// The layouts with a scale for every 16 columns that the integer tiles are compiled for. Any other
/// still runs, on the f32 tiles.
constexpr bool allows_half_blocks(int bits, bool has_offset) {
  return has_offset ? bits == 2 : bits == 3 || bits == 6;
}

/// The input of a product from some token on, within storage for `capacity` tokens.
struct PreparedInput {
  InputForm form = InputForm::floats;
  std::byte* data = nullptr;
  int64_t capacity = 0;
  int64_t first_token = 0;
  /// Passes of quantization, for InputForm::bytes. A second pass quantizes the residual of the
  /// first, and follows it as a token of its own, which `capacity` and `first_token` count too.
  int64_t passes = 1;
};

/// One panel times some tokens.
struct PanelProduct {
  const PanelFormat* format = nullptr;
  const std::byte* panel = nullptr;
  PreparedInput input;
  int64_t tokens = 0;
  float* sums = nullptr;  ///< `[tokens][kPanelRows]`, overwritten.
};

/// Memory that is needed soon, to be fetched while a product runs.
struct Upcoming {
  const std::byte* start = nullptr;
  int64_t bytes = 0;
  /// A power of two from 256 up. Lines are fetched in any order within an aligned window, so a
  /// wide one suits only ranges that follow one another.
  int64_t window = 256;
};

/// sums[token][row] += Σ input[token][column] · weights[column][row], in the order of the columns.
struct FloatProduct {
  const std::byte* weights = nullptr;
  DType dtype = DType::f32;
  int64_t weight_stride = 0;  ///< Strides are in elements.
  int64_t rows = 0;           ///< A multiple of 16, up to kPanelRows.
  int64_t columns = 0;        ///< Up to kSlabColumns.
  const float* input = nullptr;
  int64_t input_stride = 0;
  int64_t tokens = 0;
  float* sums = nullptr;
  int64_t sums_stride = 0;
  bool from_zero = false;  ///< Overwrite the sums.
  /// For bf16 weights: each input element is two bf16 values, and each column is two columns.
  bool in_pairs = false;
  bool has_long_input = false;  ///< It may be beyond the L2 cache, so fetch a tile ahead.
  Upcoming upcoming;
};

/// A group of a quantized cache's page starts with an f16 scale for each position.
constexpr int64_t kGroupScaleBytes = kPanelRows * size_of(DType::f16);

/// Some queries times one head's keys or values in a page of a quantized cache: see kv_pages.h.
struct CacheProduct {
  const std::byte* groups = nullptr;
  int64_t width = 0;      ///< The head's elements. For values, a multiple of 16.
  int64_t positions = 0;  ///< Of values. Their input is read to the end of the page all the same.
  const float* input = nullptr;
  int64_t input_stride = 0;
  int64_t tokens = 0;
  float* sums = nullptr;
  int64_t sums_stride = 0;
  bool from_zero = false;  ///< Overwrite the sums of values. Those of keys always are.
  Upcoming upcoming;
};

/// Turns a panel's sums into part of a projection's output.
struct Epilogue {
  const float* sums[2] = {};  ///< `[tokens][kPanelRows]`; the second is the gated plane's, or null.
  const float* bias[2] = {};
  int64_t tokens = 0;
  DType dtype = DType::f32;
  Finish finish = Finish::store;
  Nonlinearity nonlinearity = Nonlinearity::silu;
  Row output;  ///< The first token's.
  int64_t output_stride_bytes = 0;
};

/// What a norm takes from a row.
struct NormStatistics {
  float mean = 0;
  float divisor = 1;
};

struct Kernels {
  const char* name;
  bool multiplies_pairs;  ///< Whether they take InputForm::pairs.

  void (*copy)(Row from, Row to);
  void (*add)(Row addend, float weight, Row sum);
  NormStatistics (*measure_norm)(Row input, const Norm& norm);
  /// Rounds its results to `dtype`, whatever the type of `output`.
  void (*normalize)(Row input, const Norm& norm, NormStatistics statistics, DType dtype,
                    Row output);
  void (*activate)(Nonlinearity f, Row gate, Row up);  ///< `up.data` may be null.
  void (*rotate)(Row heads, int64_t head_width, const float* table, int64_t pairs, Pairing pairing);
  void (*scale)(Row values, float factor, float cap);
  /// Replaces x by softmax(scale · x).
  void (*softmax)(float* values, int64_t count, float scale);

  /// Convolves the channels from `first`, a multiple of 16, to `end`.
  void (*convolve)(const Convolution& convolution, int64_t first, int64_t end);
  /// Scans the channels from `first`, a multiple of 16, to `end`.
  void (*scan)(const Scan& scan, int64_t first, int64_t end);
  /// Runs one value head over all the tokens.
  void (*linear_attention)(const LinearAttention& job, int64_t head);

  /// Quantizes up to kKvGroup values to kKvGroup codes, with zeros past the end. Returns the bits
  /// of their f16 scale, which is not finite if a value is not, or is too large.
  uint16_t (*quantize_group)(Row values, int8_t* codes);
  /// Writes the first `count` elements of a group of keys, as `[element][position]`.
  void (*decode_group)(const std::byte* group, int64_t count, float* values);
  void (*multiply_keys)(const CacheProduct& product);    ///< From queries to scores.
  void (*multiply_values)(const CacheProduct& product);  ///< From probabilities to outputs.

  /// Writes one token, `to.first_token`, of a prepared input.
  void (*prepare)(Row input, const PreparedInput& to);
  void (*multiply_integers)(const PanelProduct& product);  ///< For byte and word inputs.
  /// Writes the exact values of one chunk of a quantized panel, as `[column][kPanelRows]`.
  void (*decode_chunk)(const PanelFormat& format, const std::byte* panel, int64_t chunk,
                       float* values);
  void (*multiply_decoded)(const PanelProduct& product);  ///< For floats and pairs.
  void (*multiply_floats)(const FloatProduct& product);
  void (*finish)(const Epilogue& epilogue);

  // The ceilings that `bench` reports.
  int64_t (*spin_bytes)(int64_t rounds);   ///< Returns the int8 multiply-adds done in registers.
  int64_t (*spin_floats)(int64_t rounds);  ///< Returns the f32 multiply-adds done in registers.
  /// Reads the memory, and returns a checksum.
  uint32_t (*stream)(const std::byte* memory, int64_t bytes);
};

}  // namespace bitlens::cpu
