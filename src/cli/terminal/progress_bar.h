#pragma once

#include <chrono>
#include <string_view>

namespace bitlens::cli {

/// A bar on standard error, if that is a terminal, which is wiped at the end.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// Cheap to call often: it redraws ten times a second at most.
  void update(double done, double total, std::string_view label);

 private:
  std::chrono::steady_clock::time_point next_draw_;
};

}  // namespace bitlens::cli
