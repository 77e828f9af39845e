#include "base/dtype.h"

#include <cmath>

namespace bitlens {

std::string_view to_string(DType dtype) {
  if (dtype == DType::f32) return "f32";
  return dtype == DType::bf16 ? "bf16" : "f16";
}

std::string_view to_string(Math math) { return math == Math::fast ? "fast" : "exact"; }

float f16_to_float(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t magnitude = bits & 0x7fffU;
  if (magnitude >= 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | magnitude << 13);
  if (magnitude < 0x400) {
    const float subnormal = static_cast<float>(magnitude) * 0x1p-24F;
    return sign != 0 ? -subnormal : subnormal;
  }
  constexpr uint32_t kExponentShift = (127 - 15) << 23;
  return std::bit_cast<float>(sign | ((magnitude << 13) + kExponentShift));
}

float bf16_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

uint16_t float_to_f16(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const float magnitude = std::abs(value);
  if (std::isnan(value)) return sign | 0x7e00;
  if (magnitude >= 65520.0F) return sign | 0x7c00;
  if (magnitude < 0x1p-14F) return sign | static_cast<uint32_t>(std::rint(magnitude * 0x1p24F));
  const uint32_t bits = std::bit_cast<uint32_t>(magnitude) - ((127 - 15) << 23);
  return sign | (bits + 0xfff + (bits >> 13 & 1)) >> 13;
}

uint16_t float_to_bf16(float value) {
  if (std::isnan(value)) return 0x7fc0;
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

float from_bits(uint32_t bits, DType dtype) {
  if (dtype == DType::f32) return std::bit_cast<float>(bits);
  return dtype == DType::bf16 ? bf16_to_float(bits) : f16_to_float(bits);
}

uint32_t to_bits(float value, DType dtype) {
  if (dtype == DType::f32) return std::bit_cast<uint32_t>(value);
  return dtype == DType::bf16 ? float_to_bf16(value) : float_to_f16(value);
}

void widen(const std::byte* from, DType dtype, int64_t count, float* to) {
  for (int64_t i = 0; i < count; ++i) to[i] = from_bits(load_bits(from, i, dtype), dtype);
}

}  // namespace bitlens
