#include "encodings/quantizers.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/dtype.h"
#include "base/error.h"
#include "encodings/ggml_types.h"
#include "encodings/k_quantizers.h"
#include "encodings/mlx_affine.h"

namespace bitlens {
namespace {

/// Quantizes the values of one group into its fields.
using GroupQuantizer = void (*)(std::span<const float>, const Layout&, const Fields&);

constexpr float kLargestF16 = 65504;

/// NF4's levels: quantiles of the normal distribution, scaled to [-1, 1] (Dettmers et al., 2023).
constexpr std::array<float, 16> kNf4Levels = {-1.0F,
                                              -0.6961928009986877F,
                                              -0.5250730514526367F,
                                              -0.39491748809814453F,
                                              -0.28444138169288635F,
                                              -0.18477343022823334F,
                                              -0.09105003625154495F,
                                              0.0F,
                                              0.07958029955625534F,
                                              0.16093020141124725F,
                                              0.24611230194568634F,
                                              0.33791524171829224F,
                                              0.44070982933044434F,
                                              0.5626170039176941F,
                                              0.7229568362236023F,
                                              1.0F};

/// The first value of the largest magnitude, with its sign.
float extreme_of(std::span<const float> values) {
  float extreme = 0;
  for (const float value : values) extreme = std::abs(value) > std::abs(extreme) ? value : extreme;
  return extreme;
}

float inverse_or_zero(float scale) { return std::isnormal(scale) ? 1.0F / scale : 0.0F; }

/// Q4_0 and Q5_0. The extreme takes code 0, which is on the longer side of zero.
void centred_group(std::span<const float> values, const Layout& layout, const Fields& fields) {
  const auto zero = static_cast<float>(layout.zero);
  const float scale = extreme_of(values) / -zero;
  const float inverse = inverse_or_zero(scale);
  fields.scales[0] = float_to_f16(scale);
  for (size_t i = 0; i < values.size(); ++i) {
    const auto code = static_cast<int>(values[i] * inverse + (zero + 0.5F));
    fields.codes[i] = std::min(2 * layout.zero - 1, code);
  }
}

void q5_1_group(std::span<const float> values, const Layout& /*layout*/, const Fields& fields) {
  const auto [low, high] = std::ranges::minmax(values);
  const float scale = (high - low) / 31;
  const float inverse = inverse_or_zero(scale);
  fields.scales[0] = float_to_f16(scale);
  fields.offsets[0] = float_to_f16(low);
  for (size_t i = 0; i < values.size(); ++i)
    fields.codes[i] = static_cast<uint8_t>(std::floor((values[i] - low) * inverse + 0.5F));
}

void q8_0_group(std::span<const float> values, const Layout& layout, const Fields& fields) {
  const float scale = std::abs(extreme_of(values)) / 127;
  const float inverse = inverse_or_zero(scale);
  fields.scales[0] = float_to_f16(scale);
  for (size_t i = 0; i < values.size(); ++i) {
    const double level = values[i] * inverse;
    fields.codes[i] = static_cast<int>(level + std::copysign(0.5, level)) + layout.zero;
  }
}

void nf4_group(std::span<const float> values, const Layout& /*layout*/, const Fields& fields) {
  const float scale = std::abs(extreme_of(values));
  const float inverse = inverse_or_zero(scale);
  fields.scales[0] = std::bit_cast<uint32_t>(scale);
  for (size_t i = 0; i < values.size(); ++i) {
    int code = 0;
    for (int level = 1; level < 16; ++level) {
      code += values[i] * inverse > (kNf4Levels[level - 1] + kNf4Levels[level]) / 2 ? 1 : 0;
    }
    fields.codes[i] = code;
  }
}

/// Code 0 is the end of larger magnitude, and the step is adjusted so that zero has a code too.
void affine_group(std::span<const float> values, const Layout& layout, const Fields& fields) {
  const auto [low, high] = std::ranges::minmax(values);
  const auto top_code = static_cast<float>((1 << layout.bits) - 1);
  const bool starts_low = std::abs(low) > std::abs(high);
  const float edge = starts_low ? low : high;
  float scale = std::max((high - low) / top_code, 1e-7F) * (starts_low ? 1.0F : -1.0F);
  float bias = 0;
  if (const float steps_to_edge = std::rint(edge / scale); steps_to_edge != 0) {
    scale = edge / steps_to_edge;
    bias = edge;
  }
  fields.scales[0] = to_bits(scale, layout.dtype);
  fields.offsets[0] = to_bits(bias, layout.dtype);
  for (size_t i = 0; i < values.size(); ++i) {
    const float code = std::rint((values[i] - bias) / scale);
    fields.codes[i] = static_cast<uint8_t>(std::clamp(code, 0.0F, top_code));
  }
}

struct GgmlQuantizer {
  std::string_view name;
  GroupQuantizer quantize_group;
  std::string_view fallback;  ///< For rows that are not whole blocks.
};

constexpr GgmlQuantizer kGgmlQuantizers[] = {
    {"Q4_0", centred_group},
    {"Q5_0", centred_group},
    {"Q5_1", q5_1_group},
    {"Q8_0", q8_0_group},
    {"Q4_K", quantize_offset_block, "Q5_0"},
    {"Q5_K", quantize_offset_block, "Q5_1"},
    {"Q6_K", quantize_centred_block, "Q8_0"},
};

const GgmlQuantizer& find_ggml_quantizer(std::string_view name) {
  const auto* found = std::ranges::find(kGgmlQuantizers, name, &GgmlQuantizer::name);
  if (found == std::end(kGgmlQuantizers))
    fail("expected Q4_0, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K or Q6_K, found \"{}\"", name);
  return *found;
}

class RoundedView final : public StoredMatrix {
 public:
  RoundedView(StoredMatrixPtr source, DType dtype)
      : StoredMatrix({source->rows(),
                      source->columns(),
                      dtype == DType::f16 ? "F16" : "BF16",
                      static_cast<uint64_t>(2 * source->rows() * source->columns()),
                      {.kind = Layout::Kind::dense, .dtype = dtype}}),
        source_(std::move(source)) {}

  void split_row(int64_t row, const Fields& fields) const override {
    std::vector<float> values(columns());
    source_->decode_row(row, values.data());
    for (int64_t column = 0; column < columns(); ++column) {
      const auto bits = static_cast<uint16_t>(to_bits(values[column], layout().dtype));
      if (!std::isfinite(from_bits(bits, layout().dtype)))
        fail("cannot round row {} to {}: it holds {}", row, encoding(), values[column]);
      std::memcpy(fields.codes + 2 * column, &bits, sizeof bits);
    }
  }

  void evict() const override { source_->evict(); }

 private:
  StoredMatrixPtr source_;
};

class QuantizedView final : public StoredMatrix {
 public:
  QuantizedView(StoredMatrixPtr source, std::string name, const Layout& layout,
                GroupQuantizer quantizer)
      : StoredMatrix({source->rows(), source->columns(), std::move(name),
                      quantized_bytes(*source, layout), layout}),
        source_(std::move(source)),
        quantizer_(quantizer) {}

  void split_row(int64_t row, const Fields& fields) const override {
    std::vector<float> values(columns());
    source_->decode_row(row, values.data());
    const bool is_narrow = layout().dtype == DType::f16;
    const float largest = is_narrow ? kLargestF16 : std::numeric_limits<float>::max() / 4;
    for (const float value : values) {
      if (!(std::abs(value) <= largest)) fail("cannot quantize row {}: it holds {}", row, value);
    }
    for (int64_t first = 0; first < columns(); first += layout().group) {
      const std::span<const float> group(&values[first], layout().group);
      quantizer_(group, layout(), fields.from(first, layout()));
    }
  }

  void evict() const override { source_->evict(); }

 private:
  static uint64_t quantized_bytes(const StoredMatrix& source, const Layout& layout) {
    const int sub_groups = layout.sub_group > 0 ? layout.group / layout.sub_group : 0;
    const int scale_bytes = size_of(layout.dtype) + sub_groups * layout.sub_bits / 8;
    const int64_t groups = source.rows() * source.columns() / layout.group;
    return groups * (layout.group * layout.bits / 8 + scale_bytes * (layout.has_offset ? 2 : 1));
  }

  StoredMatrixPtr source_;
  GroupQuantizer quantizer_;
};

}  // namespace

Quantization Quantization::ggml(std::string_view name) {
  const GgmlType& type = *find_ggml_type_named(find_ggml_quantizer(name).name);
  return {Scheme::gguf, type.layout.bits, type.block_columns, type.name};
}

Quantization Quantization::affine(int64_t bits, int64_t group) {
  check_mlx_affine(bits, group);
  return {Scheme::mlx, static_cast<int>(bits), static_cast<int>(group)};
}

Quantization Quantization::nf4() { return {Scheme::bitsandbytes, 4, 64}; }

Quantization Quantization::half(DType dtype) { return {.bits = 16, .rounded_to = dtype}; }

Quantization Quantization::fitted_to(int64_t columns) const {
  if (columns % group == 0) return *this;
  const std::string_view fallback =
      scheme == Scheme::gguf ? find_ggml_quantizer(ggml_name).fallback : "";
  return fallback.empty() ? Quantization() : ggml(fallback).fitted_to(columns);
}

StoredMatrixPtr quantize(StoredMatrixPtr source, const Quantization& to) {
  if (to.is_none()) return source;
  if (to.rounded_to) return std::make_shared<RoundedView>(source, *to.rounded_to);
  if (to.scheme == Scheme::gguf) {
    return std::make_shared<QuantizedView>(source, std::string(to.ggml_name),
                                           find_ggml_type_named(to.ggml_name)->layout,
                                           find_ggml_quantizer(to.ggml_name).quantize_group);
  }
  if (to.scheme == Scheme::mlx) {
    const Layout layout = mlx_affine_layout(to.bits, to.group, source->layout().dtype);
    return std::make_shared<QuantizedView>(source, mlx_affine_name(to.bits, to.group), layout,
                                           affine_group);
  }
  const Layout layout{
      .kind = Layout::Kind::codebook, .bits = 4, .group = to.group, .codebook = kNf4Levels};
  return std::make_shared<QuantizedView>(source, "nf4_g64", layout, nf4_group);
}

}  // namespace bitlens
