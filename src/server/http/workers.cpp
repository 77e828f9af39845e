#include "server/http/workers.h"

#include <fmt/format.h>

#include "server/api_error.h"

namespace bitlens::server {

void Workers::start(std::function<void()> work) {
  running_.remove_if([](const std::future<void>& worker) {
    return worker.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  if (running_.size() >= most_)
    throw ApiError(429, fmt::format("{} requests are being answered", most_), "",
                   "rate_limit_exceeded");
  try {
    running_.push_back(std::async(std::launch::async, std::move(work)));
  } catch (const std::system_error& error) {
    throw ApiError(503, fmt::format("no thread can be started: {}", error.what()));
  }
}

}  // namespace bitlens::server
