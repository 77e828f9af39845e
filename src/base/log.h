#pragma once

#include <fmt/format.h>

#include <string_view>
#include <utility>

#include "bitlens/log.h"

namespace bitlens {

/// Passes `message` to the current handler.
void write_log(LogLevel level, std::string_view message);

/// Formats a message and passes it to the current handler.
template <class... Args>
void log(LogLevel level, fmt::format_string<Args...> message, Args&&... args) {
  write_log(level, fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace bitlens
