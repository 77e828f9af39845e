#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace bitlens::grammar {

/// A set of code points.
class Characters {
 public:
  static constexpr int32_t kLast = 0x10FFFF;
  using Range = std::pair<int32_t, int32_t>;  ///< It includes both ends.

  Characters() = default;
  Characters(int32_t first, int32_t last);
  explicit Characters(std::vector<Range> ranges);

  static Characters all() { return {0, kLast}; }
  static Characters of(std::string_view ascii);

  /// Those of a regular expression's class, such as `[\p{L}_]`. It tries every code point.
  static Characters in_class(std::string_view expression);

  Characters operator|(const Characters& other) const;
  Characters operator~() const;
  Characters operator&(const Characters& other) const { return ~(~*this | ~other); }
  bool operator==(const Characters&) const = default;
  bool operator<(const Characters& other) const { return ranges_ < other.ranges_; }

  bool empty() const { return ranges_.empty(); }
  bool contains(int32_t code) const;

  /// Those among the `count` from `first` on, less `first`.
  Characters window(int32_t first, int32_t count) const;

  /// In order, with a gap between any two.
  const std::vector<Range>& ranges() const { return ranges_; }

 private:
  std::vector<Range> ranges_;
};

/// UTF-16's halves of a pair, which are no characters.
inline Characters surrogates() { return {0xD800, 0xDFFF}; }

}  // namespace bitlens::grammar
