#include "base/log.h"

#include <cstdio>
#include <mutex>

#include "base/os/fork.h"
#include "base/text/printable.h"

namespace bitlens {
namespace {

struct Logger {
  LongMutex mutex;
  LogHandler handler;
};

Logger& logger() {
  static Logger instance;
  return instance;
}

}  // namespace

void set_log_handler(LogHandler handler) {
  const std::lock_guard lock(logger().mutex);
  logger().handler = std::move(handler);
}

void write_log(LogLevel level, std::string_view message) {
  const std::lock_guard lock(logger().mutex);
  if (logger().handler) {
    logger().handler(level, message);
  } else if (level == LogLevel::warning) {
    std::fputs(fmt::format("warning: {}\n", printable(message)).c_str(), stderr);
  }
}

}  // namespace bitlens
