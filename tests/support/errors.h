#pragma once

#include <gmock/gmock.h>

#include <string>

#include "bitlens/error.h"

namespace bitlens::testing {

/// Matches a callable that throws an Error whose message holds every one of `parts`.
template <class... Parts>
auto FailsWith(const Parts&... parts) {
  return ::testing::ThrowsMessage<Error>(::testing::AllOf(::testing::HasSubstr(parts)...));
}

}  // namespace bitlens::testing
