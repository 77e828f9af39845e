#include "base/text/stop_filter.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace bitlens {

StopFilter::StopFilter(std::vector<std::string> markers) : markers_(std::move(markers)) {
  if (std::ranges::count(markers_, "") > 0) fail("a stop text cannot be empty");
}

std::string StopFilter::push(std::string_view text) {
  held_ += text;
  if (has_stopped()) return {};
  // The marker that ends first wins, as it would if the text came a byte at a time.
  std::pair<size_t, size_t> end_and_start(std::string::npos, std::string::npos);
  for (const std::string& marker : markers_) {
    if (const size_t start = held_.find(marker); start != std::string::npos)
      end_and_start = std::min(end_and_start, {start + marker.size(), start});
  }
  auto [end, start] = end_and_start;
  if (end != std::string::npos) {
    met_ = held_.substr(start, end - start);
  } else {
    const auto opens_marker = [&](std::string_view tail) {
      return std::ranges::any_of(
          markers_, [&](const std::string& marker) { return marker.starts_with(tail); });
    };
    start = 0;
    while (start < held_.size() && !opens_marker(std::string_view(held_).substr(start))) ++start;
    end = start;
  }
  std::string ready = held_.substr(0, start);
  held_.erase(0, end);
  return ready;
}

std::string StopFilter::take_rest() { return std::exchange(held_, {}); }

}  // namespace bitlens
