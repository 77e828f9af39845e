#include "base/text/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

namespace bitlens {
namespace {

constexpr size_t kLongestCharacter = 4;

bool is_continuation_byte(char byte) { return (byte & 0xC0) == 0x80; }

/// Whether `bytes` are the start of some character, but not the whole of it.
bool is_unfinished(std::string_view bytes) {
  // Whatever a lead byte allows after it includes the lowest continuation byte or the highest.
  return std::ranges::any_of(std::array{'\x80', '\xBF'}, [&](char filler) {
    std::string completed(bytes);
    completed.resize(kLongestCharacter, filler);
    return first_character(completed).bytes.size() > bytes.size();
  });
}

}  // namespace

Character first_character(std::string_view text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t size = utf8proc_iterate(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  if (size <= 0) return {text.substr(0, 1), kReplacementCharacter};
  return {text.substr(0, size), code};
}

Character last_character(std::string_view text) {
  const size_t longest = std::min(text.size(), kLongestCharacter);
  size_t size = 1;
  while (size < longest && is_continuation_byte(text[text.size() - size])) ++size;
  const Character character = first_character(text.substr(text.size() - size));
  if (character.bytes.size() == size) return character;
  return {text.substr(text.size() - 1), kReplacementCharacter};
}

std::string encode_character(int32_t code) {
  std::array<utf8proc_uint8_t, kLongestCharacter> bytes{};
  const utf8proc_ssize_t size = utf8proc_encode_char(code, bytes.data());
  return {bytes.begin(), bytes.begin() + size};
}

int64_t count_character_starts(std::string_view bytes) {
  return std::ssize(bytes) - std::ranges::count_if(bytes, is_continuation_byte);
}

bool is_whitespace(std::string_view character) {
  const int32_t code = first_character(character).code;
  if ((code >= '\t' && code <= '\r') || code == 0x85) return true;
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

bool is_word_character(std::string_view character) {
  const utf8proc_category_t category = utf8proc_category(first_character(character).code);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC;
}

size_t valid_utf8_size(std::string_view bytes) {
  size_t size = 0;
  while (size < bytes.size()) {
    const bool is_ascii = static_cast<unsigned char>(bytes[size]) < 0x80;
    const size_t step = character_at(bytes, size).size();
    if (step == 1 && !is_ascii) break;
    size += step;
  }
  return size;
}

size_t unfinished_utf8_size(std::string_view bytes) {
  for (size_t size = 1; size <= std::min(kLongestCharacter - 1, bytes.size()); ++size) {
    if (is_unfinished(bytes.substr(bytes.size() - size))) return size;
  }
  return 0;
}

std::string repair_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (true) {
    const size_t valid = valid_utf8_size(bytes);
    text += bytes.substr(0, valid);
    bytes.remove_prefix(valid);
    if (bytes.empty()) return text;

    // Unicode's "maximal subpart": all that could have begun one character is replaced as one.
    size_t broken = 1;
    while (broken < bytes.size() && is_unfinished(bytes.substr(0, broken + 1))) ++broken;
    text += "\uFFFD";
    bytes.remove_prefix(broken);
  }
}

}  // namespace bitlens
