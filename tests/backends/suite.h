#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cmath>
#include <functional>

#include "backends/cpu/cpu_backend.h"
#include "support/matrices.h"

namespace bitlens::testing {

/// The kernels of one instruction set, or else a GPU.
struct Subject {
  std::string name;
  const cpu::Kernels* kernels = nullptr;
  bool has_only_core = false;  ///< Every other operation takes its default.

  friend std::ostream& operator<<(std::ostream& out, const Subject& subject) {
    return out << subject.name;
  }
};

/// The operation suite, which runs for each instruction set that the CPU has, for each GPU, and for
/// the default operations.
class Operations : public ::testing::TestWithParam<Subject> {
 protected:
  void SetUp() override;

  static std::unique_ptr<Backend> backend(Math math, int threads = 2);

  /// Those under which every route to a product rounds alike. CUDA's fast math rounds the input of
  /// a few tokens and both operands of many, so it is held to the plain twin alone.
  static std::vector<Math> maths_with_one_result() {
    if (GetParam().name.ends_with("cuda")) return {Math::exact};
    return {Math::exact, Math::fast};
  }

  /// For one result by two routes. The CPU promises the same bits; a GPU may sum in another order.
  static void require_same(const Values& found, const Values& expected);
};

/// Checks a property on `cases` seeded cases, and reports a shrunken counterexample.
void check_property(int cases, const std::function<void()>& property);

/// Draws for a property: a number from `low` to `high` inclusive, a dtype, or a generator.
int64_t draw(int64_t low, int64_t high);
DType draw_dtype();
std::mt19937 draw_generator();

/// The relative rounding error of storing a value, with room for f32 arithmetic before it.
inline double rounding_of(DType dtype) {
  if (dtype == DType::f32) return 2e-6;
  return dtype == DType::bf16 ? 0x1.01p-8 : 0x1.02p-11;
}

/// Fails the property unless each value is within `relative` of its expectation, plus `absolute`.
void require_close(const Values& found, const Values& expected, double relative, double absolute);

}  // namespace bitlens::testing
