#include "encodings/k_quantizers.h"

#include <algorithm>
#include <cmath>

#include "base/dtype.h"

namespace bitlens {
namespace {

/// One value of each of several sub-blocks, which are fitted side by side.
using Lanes = float __attribute__((vector_size(16)));
constexpr int kLanes = 4;
constexpr Lanes kZeros{};

template <size_t kSize>
using SubBlocks = std::array<Lanes, kSize>;

template <size_t kSize>
SubBlocks<kSize> side_by_side(std::span<const float> values) {
  SubBlocks<kSize> lanes{};
  for (size_t i = 0; i < kSize * kLanes; ++i) lanes[i % kSize][i / kSize] = values[i];
  return lanes;
}

Lanes larger(Lanes a, Lanes b) { return a > b ? a : b; }
Lanes smaller(Lanes a, Lanes b) { return a < b ? a : b; }
Lanes magnitude(Lanes a) { return larger(a, -a); }

/// The nearest whole numbers within a range, ties to even. NaN gives `least`.
Lanes nearest_level(Lanes values, float least, float most) {
  constexpr float kNoFraction = 0x1.8p23F;
  return smaller(larger(values, kZeros + least), kZeros + most) + kNoFraction - kNoFraction;
}

int nearest_level(float value, int least, int most) {
  const Lanes level =
      nearest_level(kZeros + value, static_cast<float>(least), static_cast<float>(most));
  return static_cast<int>(level[0]);
}

/// value ≈ step · code + start, where start is never above zero.
struct Line {
  Lanes step;
  Lanes start;
};

class OffsetFit {
 public:
  static constexpr size_t kSize = 32;

  OffsetFit(const SubBlocks<kSize>& values, int bits)
      : values_(values), top_(static_cast<float>((1 << bits) - 1)), highest_(values[0]) {
    Lanes power = kZeros;
    for (const Lanes value : values) {
      power += value * value;
      lowest_ = smaller(lowest_, value);
      highest_ = larger(highest_, value);
    }
    for (int lane = 0; lane < kLanes; ++lane) power[lane] = std::sqrt(power[lane] / kSize);
    for (size_t i = 0; i < kSize; ++i) {
      weights_[i] = power + magnitude(values[i]);
      weight_sum_ += weights_[i];
      value_sum_ += weights_[i] * values[i];
    }
  }

  /// Tries spreading the range over `first_slack` codes more than there are, and then by tenths.
  Line search(float first_slack, int trials) {
    Line best{1 / assign_codes(top_, lowest_), lowest_};
    Lanes least_error = error_of(best);
    for (int trial = 0; trial < trials; ++trial) {
      assign_codes(first_slack + 0.1F * static_cast<float>(trial) + top_, best.start);
      const Line line = regress();
      const Lanes error = error_of(line);
      const auto is_better = error < least_error;  // Never, for NaN.
      best = {is_better ? line.step : best.step, is_better ? line.start : best.start};
      least_error = is_better ? error : least_error;
    }
    return best;
  }

 private:
  /// Returns the codes per unit of value.
  Lanes assign_codes(float spread, Lanes start) {
    const Lanes density = spread / (highest_ - start);
    for (size_t i = 0; i < kSize; ++i)
      codes_[i] = nearest_level(density * (values_[i] - start), 0, top_);
    return density;
  }

  /// NaN where the codes are all alike.
  Line regress() const {
    Lanes codes = kZeros;
    Lanes squares = kZeros;
    Lanes products = kZeros;
    for (size_t i = 0; i < kSize; ++i) {
      const Lanes weighted = weights_[i] * codes_[i];
      codes += weighted;
      squares += weighted * codes_[i];
      products += weighted * values_[i];
    }
    Lanes determinant = weight_sum_ * squares - codes * codes;
    determinant = determinant > 0 ? determinant : kZeros + NAN;
    const Lanes step = (weight_sum_ * products - value_sum_ * codes) / determinant;
    const Lanes start = (squares * value_sum_ - codes * products) / determinant;
    return {start > 0 ? products / squares : step, start > 0 ? kZeros : start};
  }

  Lanes error_of(const Line& line) const {
    Lanes error = kZeros;
    for (size_t i = 0; i < kSize; ++i) {
      const Lanes miss = line.step * codes_[i] + line.start - values_[i];
      error += weights_[i] * (miss * miss);
    }
    return error;
  }

  SubBlocks<kSize> values_;
  SubBlocks<kSize> weights_{};
  SubBlocks<kSize> codes_{};
  float top_;
  Lanes lowest_ = kZeros;
  Lanes highest_;
  Lanes weight_sum_ = kZeros;
  Lanes value_sum_ = kZeros;
};

/// The steps for value ≈ step · level, with levels from −zero to zero − 1 and values as weights.
Lanes fit_centred(const SubBlocks<16>& values, float zero) {
  Lanes extreme = kZeros;
  for (const Lanes value : values)
    extreme = magnitude(value) > magnitude(extreme) ? value : extreme;
  Lanes best = kZeros;
  Lanes most_explained = kZeros;
  const auto try_spread = [&](float spread) {
    Lanes products = kZeros;
    Lanes squares = kZeros;
    for (const Lanes value : values) {
      const Lanes level = nearest_level(-spread / extreme * value, -zero, zero - 1);
      products += value * value * value * level;
      squares += value * value * level * level;
    }
    const auto is_better = (squares > 0) & (products * products > most_explained * squares);
    best = is_better ? products / squares : best;
    most_explained = is_better ? best * products : most_explained;
  };
  try_spread(zero);
  for (int tenths = -9; tenths <= 9; ++tenths) {
    if (tenths != 0) try_spread(zero + 0.1F * static_cast<float>(tenths));
  }
  return best;
}

/// Spells `numbers` as whole multiples of a unit, up to 63, and returns the unit as f16.
uint16_t share_unit(const std::array<float, 8>& numbers, uint8_t* multiples) {
  const float largest = std::max(0.0F, std::ranges::max(numbers));
  for (size_t i = 0; i < numbers.size(); ++i)
    multiples[i] = nearest_level(63 / largest * numbers[i], 0, 63);
  return float_to_f16(largest / 63);
}

}  // namespace

void quantize_offset_block(std::span<const float> values, const Layout& layout,
                           const Fields& fields) {
  constexpr size_t kSize = OffsetFit::kSize;
  std::array<float, 8> steps{};
  std::array<float, 8> depths{};
  for (size_t first = 0; first < steps.size(); first += kLanes) {
    OffsetFit fit(side_by_side<kSize>(values.subspan(first * kSize)), layout.bits);
    const Line line = layout.bits == 4 ? fit.search(-1, 21) : fit.search(-0.5, 16);
    for (int lane = 0; lane < kLanes; ++lane) {
      steps[first + lane] = line.step[lane];
      depths[first + lane] = -line.start[lane];
    }
  }
  fields.scales[0] = share_unit(steps, fields.sub_scales);
  const float step_unit = f16_to_float(fields.scales[0]);
  const float depth_unit = f16_to_float(share_unit(depths, fields.sub_offsets));
  fields.offsets[0] = float_to_f16(-depth_unit);
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t part = i / kSize;
    const float step = step_unit * static_cast<float>(fields.sub_scales[part]);
    const float depth = depth_unit * static_cast<float>(fields.sub_offsets[part]);
    fields.codes[i] = nearest_level((values[i] + depth) / step, 0, (1 << layout.bits) - 1);
  }
}

void quantize_centred_block(std::span<const float> values, const Layout& layout,
                            const Fields& fields) {
  constexpr size_t kSize = 16;
  std::array<float, 16> steps{};
  for (size_t first = 0; first < steps.size(); first += kLanes) {
    const Lanes fitted = fit_centred(side_by_side<kSize>(values.subspan(first * kSize)),
                                     static_cast<float>(layout.zero));
    for (int lane = 0; lane < kLanes; ++lane) steps[first + lane] = fitted[lane];
  }
  const float extreme = std::ranges::max(steps, {}, [](float step) { return std::abs(step); });
  const float density = -static_cast<float>(layout.sub_zero) / extreme;
  fields.scales[0] = float_to_f16(1 / density);
  const float unit = f16_to_float(fields.scales[0]);
  for (size_t part = 0; part < steps.size(); ++part) {
    const int multiple =
        nearest_level(density * steps[part], -layout.sub_zero, layout.sub_zero - 1);
    fields.sub_scales[part] = multiple + layout.sub_zero;
    const float step = unit * static_cast<float>(multiple);
    for (size_t i = part * kSize; i < (part + 1) * kSize; ++i)
      fields.codes[i] =
          nearest_level(values[i] / step, -layout.zero, layout.zero - 1) + layout.zero;
  }
}

}  // namespace bitlens
