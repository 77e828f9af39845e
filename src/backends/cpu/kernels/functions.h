#pragma once

// Elementary functions of a vector, to within a few units in the last place.

#include "backends/cpu/kernels/declarations.h"

namespace bitlens::cpu::BITLENS_ISA {

/// e^x for x ≤ 0. Results below 1e-30 are 0: subnormal numbers would slow what comes next.
inline Floats exp_nonpositive(Floats x) {
  // x = n · ln 2 + r, with ln 2 in two parts so that the first product is exact.
  const Floats shifted = multiply_add(x, broadcast(1.44269504F), broadcast(kRoundingShift));
  const Floats n = shifted - kRoundingShift;
  Floats r = multiply_add(n, broadcast(-0.693359375F), x);
  r = multiply_add(n, broadcast(2.12194440e-4F), r);

  constexpr float kTaylor[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F};
  Floats series = broadcast(1.0F / 720);
  BITLENS_UNROLL
  for (const float coefficient : kTaylor) series = multiply_add(series, r, broadcast(coefficient));

  const auto power_of_two = as<Floats>((as<Words>(shifted) << 23) + 0x3f800000);
  return x < -69.0F ? Floats{} : series * power_of_two;
}

inline Floats sigmoid(Floats x) {
  const Floats decay = exp_nonpositive(-magnitude(x));
  return (x < 0 ? decay : broadcast(1)) / (decay + 1);
}

/// To within 1e-7, absolutely. Infinity gives NaN, so that a cap hides no overflow.
inline Floats hyperbolic_tangent(Floats x) {
  const Floats decay = exp_nonpositive(-2 * magnitude(x));
  const Floats size = (1 - decay) / (1 + decay);
  return (x < 0 ? -size : size) + x * 0;
}

/// ln(1 + e^x)
inline Floats softplus(Floats x) {
  // ln(1 + u) = 2 · artanh(z) for z = u / (2 + u), which is at most 1/3.
  const Floats u = exp_nonpositive(-magnitude(x));
  const Floats z = u / (2 + u);
  Floats series = broadcast(1.0F / 13);
  BITLENS_UNROLL
  for (int odd = 11; odd > 0; odd -= 2)
    series = multiply_add(series, z * z, broadcast(1.0F / static_cast<float>(odd)));
  return (x < 0 ? Floats{} : x) + 2 * z * series;
}

/// The standard normal distribution function, from Abramowitz and Stegun's erf, 7.1.26.
inline Floats normal_cdf(Floats x) {
  const Floats z = magnitude(x) * 0.70710678F;
  const Floats t = 1 / multiply_add(z, broadcast(0.3275911F), broadcast(1));
  constexpr float kSeries[] = {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F};
  Floats series = broadcast(1.061405429F);
  BITLENS_UNROLL
  for (const float coefficient : kSeries) series = multiply_add(series, t, broadcast(coefficient));
  const Floats tail = 0.5F * t * series * exp_nonpositive(-z * z);
  return x < 0 ? tail : 1 - tail;
}

[[gnu::always_inline]] inline Floats apply(Nonlinearity f, Floats x) {
  if (f == Nonlinearity::silu) [[likely]]
    return x * sigmoid(x);
  switch (f) {
    // (1 + tanh u) / 2 is sigmoid(2u), and 2·√(2/π) is 1.5957...
    case Nonlinearity::gelu_tanh: return x * sigmoid(1.59576912F * (x + 0.044715F * x * x * x));
    case Nonlinearity::gelu_erf: return x * normal_cdf(x);
    case Nonlinearity::relu: return x < 0 ? Floats{} : x;
    case Nonlinearity::relu_squared: return x < 0 ? Floats{} : x * x;
    case Nonlinearity::sigmoid: return sigmoid(x);
    case Nonlinearity::clamped_silu:
      x = x > kGateLimit ? broadcast(kGateLimit) : x;
      return x * sigmoid(1.702F * x);
    case Nonlinearity::silu:
    case Nonlinearity::identity: break;
  }
  return x;
}

/// The factor that `up` gives to a gate with the nonlinearity `f`.
[[gnu::always_inline]] inline Floats gated_factor(Nonlinearity f, Floats up) {
  if (f != Nonlinearity::clamped_silu) [[likely]]
    return up;
  up = up > kGateLimit ? broadcast(kGateLimit) : up;
  return (up < -kGateLimit ? broadcast(-kGateLimit) : up) + 1;
}

}  // namespace bitlens::cpu::BITLENS_ISA
