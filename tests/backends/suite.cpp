#include "backends/suite.h"

#include <sstream>

#include "backends/cpu/dispatch.h"

#ifdef __x86_64__
namespace bitlens::cpu::emulated_vnni {
extern const Kernels kKernels;
}
#endif

namespace bitlens::testing {
namespace {

std::vector<const cpu::Kernels*> kernels_to_test() {
  std::vector<const cpu::Kernels*> all = cpu::usable_kernels();
#ifdef __x86_64__
  if (all.size() > 1) all.push_back(&cpu::emulated_vnni::kKernels);  // It needs AVX2.
#endif
  return all;
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Cpu, Operations, ::testing::ValuesIn(kernels_to_test()),
                         [](const auto& tested) { return std::string(tested.param->name); });

void check_property(int cases, const std::function<void()>& property) {
  rc::detail::TestParams parameters;
  parameters.seed = 1;
  parameters.maxSuccess = cases;
  const rc::detail::TestMetadata metadata;
  const auto result = rc::detail::checkTestable([&] { property(); }, metadata, parameters);
  if (result.is<rc::detail::SuccessResult>()) return;
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  ADD_FAILURE() << report.str();
}

int64_t draw(int64_t low, int64_t high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

DType draw_dtype() { return static_cast<DType>(draw(0, 2)); }

std::mt19937 draw_generator() { return std::mt19937(draw(0, 1'000'000)); }

void require_close(const Values& found, const Values& expected, double relative, double absolute) {
  RC_ASSERT(found.size() == expected.size());
  for (size_t i = 0; i < found.size(); ++i) {
    if (std::abs(found[i] - expected[i]) <= relative * std::abs(expected[i]) + absolute) continue;
    RC_FAIL("element " + std::to_string(i) + ": expected " + rc::toString(expected[i]) +
            ", found " + rc::toString(found[i]));
  }
}

}  // namespace bitlens::testing
