#include "engine/speculation/lookup.h"

#include <algorithm>

namespace bitlens {

LookupMatch look_up_continuation(std::span<const Token> text) {
  const int64_t size = std::ssize(text);
  LookupMatch best;
  for (int64_t next = size - 1; next > best.length && best.length < kLongestMatch; --next) {
    const int64_t most = std::min(next, kLongestMatch);
    int64_t length = 0;
    while (length < most && text[next - 1 - length] == text[size - 1 - length]) ++length;
    if (length > best.length) best = {text[next], length};
  }
  return best;
}

}  // namespace bitlens
