#pragma once

#include <cstdint>
#include <string_view>

namespace bitlens {

/// An index into a model's vocabulary.
using Token = int32_t;

/// A floating-point type in which activations, caches or weights are held.
enum class DType : uint8_t { f32, bf16, f16 };

/// How products are computed.
enum class Math : uint8_t {
  fast,   ///< Activations may be quantized per token, and a codebook held to 16 bits.
  exact,  ///< Each weight has its decoded f32 value, and activations are not quantized.
};

/// "f32", "bf16" or "f16".
std::string_view to_string(DType dtype);

/// "fast" or "exact".
std::string_view to_string(Math math);

/// Bytes per element.
constexpr int size_of(DType dtype) { return dtype == DType::f32 ? 4 : 2; }

}  // namespace bitlens
