#pragma once

#include <algorithm>
#include <chrono>
#include <string_view>
#include <vector>

#include "bitlens/profile.h"

namespace bitlens {

/// Divides the time of forward passes among their operations.
class Stopwatch {
 public:
  void start() { last_ = Clock::now(); }

  /// Charges the time since the last call to `operation`.
  void lap(std::string_view operation) {
    auto entry = std::ranges::find(times_, operation, &OperationTime::operation);
    if (entry == times_.end()) entry = times_.insert(entry, {std::string(operation)});
    const Clock::time_point now = Clock::now();
    entry->seconds += std::chrono::duration<double>(now - last_).count();
    last_ = now;
  }

  const std::vector<OperationTime>& times() const { return times_; }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point last_;
  std::vector<OperationTime> times_;
};

}  // namespace bitlens
