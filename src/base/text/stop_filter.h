#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace bitlens {

/// Passes a text on as it grows, up to the first of some markers. What may be the start of one is
/// held back, so the result does not depend on how the text is cut into chunks.
class StopFilter {
 public:
  explicit StopFilter(std::vector<std::string> markers);

  /// Returns the text that is now known to come before any marker.
  std::string push(std::string_view text);

  bool has_stopped() const { return !met_.empty(); }

  /// The marker at which it has stopped.
  const std::string& met() const { return met_; }

  /// Takes what was held back or, once stopped, the text after the marker.
  std::string take_rest();

 private:
  std::vector<std::string> markers_;
  std::string held_;
  std::string met_;
};

}  // namespace bitlens
