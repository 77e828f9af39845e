#include "base/text/numbers.h"

#include <fast_float/fast_float.h>

#include <cmath>

namespace bitlens {

std::optional<double> parse_double(std::string_view text) {
  // std::from_chars takes no double before macOS 26.
  double number = 0;
  const char* const end = text.data() + text.size();
  const fast_float::from_chars_result result = fast_float::from_chars(text.data(), end, number);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  // Older versions of fast_float report no overflow.
  const bool has_digits = text.find_first_of("0123456789") != std::string_view::npos;
  if (std::isinf(number) && has_digits) return std::nullopt;
  return number;
}

}  // namespace bitlens
