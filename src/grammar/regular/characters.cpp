#include "grammar/regular/characters.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text/utf8.h"
#include "tokenizer/stages/pattern.h"

namespace bitlens::grammar {

Characters::Characters(int32_t first, int32_t last) {
  if (first <= last) ranges_.emplace_back(first, last);
}

Characters::Characters(std::vector<Range> ranges) {
  std::ranges::sort(ranges);
  for (const auto& [first, last] : ranges) {
    if (!ranges_.empty() && first <= ranges_.back().second + 1) {
      ranges_.back().second = std::max(ranges_.back().second, last);
    } else {
      ranges_.emplace_back(first, last);
    }
  }
}

Characters Characters::of(std::string_view ascii) {
  std::vector<Range> ranges;
  for (const unsigned char code : ascii) ranges.emplace_back(code, code);
  return Characters(std::move(ranges));
}

Characters Characters::in_class(std::string_view expression) {
  static const std::string kEveryCharacter = [] {
    std::string text;
    const Characters valid = ~surrogates();
    for (const auto& [first, last] : valid.ranges()) {
      for (int32_t code = first; code <= last; ++code) text += encode_character(code);
    }
    return text;
  }();
  const std::string_view text = kEveryCharacter;
  std::vector<Range> ranges;
  for (const TextRange run : Pattern::ecmascript(fmt::format("{}++", expression)).find_all(text)) {
    ranges.emplace_back(first_character(text.substr(run.begin)).code,
                        last_character(text.substr(0, run.end)).code);
  }
  return Characters(std::move(ranges));
}

Characters Characters::operator|(const Characters& other) const {
  std::vector<Range> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return Characters(std::move(both));
}

Characters Characters::operator~() const {
  Characters gaps;
  int32_t next = 0;
  for (const auto& [first, last] : ranges_) {
    if (first > next) gaps.ranges_.emplace_back(next, first - 1);
    next = last + 1;
  }
  if (next <= kLast) gaps.ranges_.emplace_back(next, kLast);
  return gaps;
}

bool Characters::contains(int32_t code) const {
  const auto range = std::ranges::lower_bound(ranges_, code, {}, &Range::second);
  return range != ranges_.end() && range->first <= code;
}

Characters Characters::window(int32_t first, int32_t count) const {
  Characters part;
  for (auto range = std::ranges::lower_bound(ranges_, first, {}, &Range::second);
       range != ranges_.end() && range->first < first + count; ++range) {
    part.ranges_.emplace_back(std::max(range->first - first, 0),
                              std::min(range->second - first, count - 1));
  }
  return part;
}

}  // namespace bitlens::grammar
