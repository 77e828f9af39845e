#include "base/text/printable.h"

#include <fmt/format.h>

#include <cstdint>

namespace bitlens {
namespace {

/// The length of the character that opens `text`, or 0 if it is a control code or is not UTF-8.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return (lead >= ' ' && lead != 0x7F) || lead == '\n' || lead == '\t' ? 1 : 0;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  size_t length = 2;
  if (lead >= 0xE0) ++length;
  if (lead >= 0xF0) ++length;
  if (text.size() < length) return 0;

  uint32_t code = lead & (0x7FU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) return 0;
    code = (code << 6) | static_cast<uint32_t>(byte & 0x3F);
  }
  // Below these lie the second block of control codes, and overlong spellings.
  constexpr uint32_t kLeastCode[] = {0xA0, 0x800, 0x10000};
  return code >= kLeastCode[length - 2] ? length : 0;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    size_t length = printable_length(text);
    if (length > 0) {
      result += text.substr(0, length);
    } else {
      length = 1;
      // At the end of a streamed chunk, the newline is usually in the next one.
      const bool ends_line = text == "\r" || text.starts_with("\r\n");
      if (!ends_line) result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    }
    text.remove_prefix(length);
  }
  return result;
}

}  // namespace bitlens
