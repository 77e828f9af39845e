#include "encodings/quantizers.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/dtype.h"
#include "base/error.h"
#include "encodings/ggml/q4_0.h"
#include "encodings/ggml/q8_0.h"
#include "encodings/mlx_affine.h"

namespace bitlens {
namespace {

/// Quantizes the values of one group into its fields.
using GroupQuantizer = void (*)(std::span<const float>, const Layout&, const Fields&);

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

void q4_0_group(std::span<const float> values, const Layout& /*layout*/, const Fields& fields) {
  const float scale = extreme_of(values) / -8;  // The extreme takes code 0, the longer side.
  const float inverse = inverse_or_zero(scale);
  fields.scales[0] = float_to_f16(scale);
  for (size_t i = 0; i < values.size(); ++i) {
    fields.codes[i] = std::min(15, static_cast<int>(values[i] * inverse + 8.5F));
  }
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
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      fail("cannot quantize row {}: it holds a value that is not finite", row);
    }
    for (int64_t first = 0; first < columns(); first += layout().group) {
      const std::span<const float> group(&values[first], layout().group);
      quantizer_(group, layout(), fields.from(first, layout()));
    }
  }

  void evict() const override { source_->evict(); }

 private:
  static uint64_t quantized_bytes(const StoredMatrix& source, const Layout& layout) {
    const int scale_bytes = size_of(layout.dtype) * (layout.has_offset ? 2 : 1);
    const int64_t groups = source.rows() * source.columns() / layout.group;
    return groups * (layout.group * layout.bits / 8 + scale_bytes);
  }

  StoredMatrixPtr source_;
  GroupQuantizer quantizer_;
};

}  // namespace

StoredMatrixPtr quantize_q4_0(StoredMatrixPtr source) {
  return std::make_shared<QuantizedView>(std::move(source), "Q4_0", ggml::Q40::kLayout, q4_0_group);
}

StoredMatrixPtr quantize_q8_0(StoredMatrixPtr source) {
  return std::make_shared<QuantizedView>(std::move(source), "Q8_0", ggml::Q80::kLayout, q8_0_group);
}

StoredMatrixPtr quantize_nf4(StoredMatrixPtr source) {
  const Layout layout{
      .kind = Layout::Kind::codebook, .bits = 4, .group = 64, .codebook = kNf4Levels};
  return std::make_shared<QuantizedView>(std::move(source), "nf4_g64", layout, nf4_group);
}

StoredMatrixPtr quantize_affine(StoredMatrixPtr source, int bits, int group) {
  const Layout layout = mlx_affine_layout(bits, group, source->layout().dtype);
  return std::make_shared<QuantizedView>(std::move(source), mlx_affine_name(bits, group), layout,
                                         affine_group);
}

}  // namespace bitlens
