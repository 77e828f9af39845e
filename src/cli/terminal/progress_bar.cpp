#include "cli/terminal/progress_bar.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "cli/terminal/console.h"

namespace bitlens::cli {

ProgressBar::~ProgressBar() { show_status(""); }

void ProgressBar::update(double done, double total, std::string_view label) {
  constexpr int kWidth = 20;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_draw_ && done < total) return;
  next_draw_ = now + std::chrono::milliseconds(100);

  const double fraction = total > 0 ? std::min(done / total, 1.0) : 1.0;
  const std::string filled(static_cast<size_t>(fraction * kWidth), '#');
  show_status(fmt::format("[{:<{}}] {:3.0f}% {}", filled, kWidth, 100 * fraction, label));
}

}  // namespace bitlens::cli
