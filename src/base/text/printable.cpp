#include "base/text/printable.h"

#include <fmt/format.h>

#include "base/text/strings.h"
#include "base/text/utf8.h"

namespace bitlens {
namespace {

bool is_safe_to_print(const Character& character) {
  const int32_t code = character.code;
  const bool is_control = code < ' ' || (code >= 0x7F && code < 0xA0);
  return character.is_valid() && (!is_control || code == '\n' || code == '\t');
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const Character character = first_character(text);
    // At the end of a streamed chunk, the newline is usually in the next one.
    const bool ends_line = text == "\r" || text.starts_with("\r\n");
    if (is_safe_to_print(character)) {
      result += character.bytes;
    } else if (!ends_line) {
      for (const unsigned char byte : character.bytes) result += fmt::format("\\x{:02x}", byte);
    }
    text.remove_prefix(character.bytes.size());
  }
  return result;
}

std::string one_line(std::string_view text) {
  constexpr size_t kLongestLine = 400;
  return replace_substrings(printable(text.substr(0, kLongestLine)), "\n", "\\x0a") +
         (text.size() > kLongestLine ? "..." : "");
}

}  // namespace bitlens
