#pragma once

#include <chrono>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "backends/backend.h"
#include "bitlens/profile.h"
#include "model/inventory.h"

namespace bitlens {

/// Divides the time of forward passes among their stages. It costs nothing until it is started.
class Profiler {
 public:
  Profiler(const Inventory& inventory, Backend& backend)
      : inventory_(inventory), backend_(backend) {}

  void start();

  /// Returns the times since start(), in the order of a pass.
  std::vector<OperationTime> stop();

  /// Charges the time so far to no stage.
  void skip() {
    if (is_on_) last_ = Clock::now();
  }

  /// Charges the time since the last call to a stage.
  void charge(std::string_view stage);

  /// Charges it to the stage that a matrix, or a recurrent state, is listed in.
  void charge(const LinearSpec& linear);
  void charge(const StateId& state);

 private:
  using Clock = std::chrono::steady_clock;

  const Inventory& inventory_;
  Backend& backend_;
  bool is_on_ = false;
  Clock::time_point last_;
  std::unordered_map<const LinearSpec*, std::string_view> stages_;
  std::vector<OperationTime> times_;
};

}  // namespace bitlens
