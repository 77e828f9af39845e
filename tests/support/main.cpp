// The main() of every suite.

#include <gmock/gmock.h>

#include <cstdlib>

#include "support/skips.h"

namespace bitlens::testing {
namespace {

/// Fails a test that was skipped for any reason but absent hardware.
class SkipRefuser : public ::testing::EmptyTestEventListener {
  void OnTestEnd(const ::testing::TestInfo& test) override {
    const ::testing::TestResult& result = *test.result();
    if (!result.Skipped()) return;
    const std::string_view reason =
        result.GetTestPartResult(result.total_part_count() - 1).message();
    if (!reason.starts_with(kAbsentHardware)) ADD_FAILURE() << "BITLENS_NO_SKIPS=1 forbids a skip";
  }
};

}  // namespace
}  // namespace bitlens::testing

int main(int count, char** words) {
  testing::InitGoogleMock(&count, words);
  const char* no_skips = std::getenv("BITLENS_NO_SKIPS");
  if (no_skips != nullptr && std::string_view(no_skips) == "1")
    testing::UnitTest::GetInstance()->listeners().Append(new bitlens::testing::SkipRefuser);
  return RUN_ALL_TESTS();
}
