#pragma once

#include <fmt/format.h>

#include <string_view>
#include <utility>

#include "bitlens/error.h"

namespace bitlens {

/// Throws an Error with a formatted message.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

/// Runs `work`, and puts "`context`: " before the message of any Error that it throws.
template <class Work>
decltype(auto) with_context(std::string_view context, Work&& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail("{}: {}", context, error.what());
  }
}

}  // namespace bitlens
