#include "backends/suite.h"

#include <sstream>

#include "backends/cpu/dispatch.h"
#include "support/core_backend.h"
#include "support/devices.h"

#ifdef BITLENS_HAS_EMULATED_VNNI
namespace bitlens::cpu::emulated_vnni {
extern const Kernels kKernels;
}
#endif

namespace bitlens::testing {
namespace {

std::vector<Subject> subjects() {
  std::vector<Subject> all;
  for (const cpu::Kernels* kernels : cpu::usable_kernels()) all.push_back({kernels->name, kernels});
#ifdef BITLENS_HAS_EMULATED_VNNI
  const cpu::Kernels& vnni = cpu::emulated_vnni::kKernels;
  if (all.size() > 1) all.push_back({vnni.name, &vnni});  // It needs AVX2.
#endif
  all.push_back({"defaults", &cpu::best_kernels(), true});
  for (const std::string& name : kTestDevices) all.push_back({name});
  return all;
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Each, Operations, ::testing::ValuesIn(subjects()),
                         [](const auto& tested) { return tested.param.name; });

void Operations::SetUp() {
  if (GetParam().kernels == nullptr) need_device(GetParam().name);
}

std::unique_ptr<Backend> Operations::backend(Math math, int threads) {
  const Subject& subject = GetParam();
  if (subject.kernels == nullptr)
    return gpu::make_backend(open_test_device(subject.name), threads, math);
  std::unique_ptr<Backend> whole = cpu::make_backend(*subject.kernels, threads, math);
  return subject.has_only_core ? std::make_unique<CoreBackend>(std::move(whole)) : std::move(whole);
}

void Operations::require_same(const Values& found, const Values& expected) {
  float largest = 0;
  for (const float value : expected) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  require_close(found, expected, 0, GetParam().kernels != nullptr ? 0 : 1e-5 * largest);
}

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
