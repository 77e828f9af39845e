#pragma once

#include <string_view>

namespace bitlens::testing {

/// Starts the reason of a skip that BITLENS_NO_SKIPS=1 allows. Any other skip then fails.
constexpr std::string_view kAbsentHardware = "absent hardware: ";

}  // namespace bitlens::testing
