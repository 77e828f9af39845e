#include "backends/cpu/dispatch.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "support/errors.h"

namespace bitlens::testing {
namespace {

TEST(Dispatch, PicksTheFastestKernelsThatTheCapAllows) {
  unsetenv("BITLENS_ISA");
  EXPECT_EQ(&cpu::best_kernels(), cpu::usable_kernels().back());
  // Set by whoever knows the CPU, as tools/emulate.sh does.
  if (const char* expected = std::getenv("BITLENS_EXPECTED_ISA")) {
    EXPECT_STREQ(cpu::best_kernels().name, expected);
  }
  setenv("BITLENS_ISA", "scalar", 1);
  EXPECT_STREQ(cpu::best_kernels().name, "scalar");
  setenv("BITLENS_ISA", "mmx", 1);
  EXPECT_THAT([] { cpu::best_kernels(); }, FailsWith("BITLENS_ISA", "mmx"));
  unsetenv("BITLENS_ISA");
}

}  // namespace
}  // namespace bitlens::testing
