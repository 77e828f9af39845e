#pragma once

#include <mutex>
#include <string_view>

#include "base/stopwatch.h"

namespace bitlens::server {

/// Logs each request on a line of its own. Any thread may use it.
class RequestLog {
 public:
  void note_answer(std::string_view method, std::string_view path, int status) const;

  /// As a warning, unless a flood of them would fill the disk.
  void note_refusal(std::string_view method, std::string_view path, int status,
                    std::string_view reason);

 private:
  static constexpr double kMostInABurst = 100;  ///< After that, one a second.

  std::mutex mutex_;
  Stopwatch since_last_;
  double allowance_ = kMostInABurst;
};

}  // namespace bitlens::server
