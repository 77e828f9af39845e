#pragma once

#include <functional>
#include <string_view>

namespace bitlens {

enum class LogLevel { debug, info, warning };

using LogHandler = std::function<void(LogLevel, std::string_view message)>;

/// Sends the library's messages to `handler`, from any thread but one at a time. An empty handler
/// restores the default, which prints warnings to standard error.
void set_log_handler(LogHandler handler);

}  // namespace bitlens
