#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace bitlens {

constexpr int32_t kReplacementCharacter = 0xFFFD;

/// A character of a text. A byte that is no part of valid UTF-8 is one too, with the code U+FFFD.
struct Character {
  std::string_view bytes;
  int32_t code = 0;

  bool is_valid() const { return code != kReplacementCharacter || bytes.size() > 1; }
};

/// The character that opens `text`, which is not empty.
Character first_character(std::string_view text);

/// The character that ends `text`, which is not empty.
Character last_character(std::string_view text);

/// The bytes of the character that starts at `offset`.
inline std::string_view character_at(std::string_view text, size_t offset) {
  const bool is_ascii = static_cast<unsigned char>(text[offset]) < 0x80;
  return is_ascii ? text.substr(offset, 1) : first_character(text.substr(offset)).bytes;
}

/// The bytes of the character that ends at `offset`, which is above zero.
inline std::string_view character_before(std::string_view text, size_t offset) {
  return last_character(text.substr(0, offset)).bytes;
}

/// The UTF-8 of a code point.
std::string encode_character(int32_t code);

/// How many characters start in `bytes`, which may be cut from a text at any byte.
int64_t count_character_starts(std::string_view bytes);

/// Whether one character has Unicode's White_Space property.
bool is_whitespace(std::string_view character);

/// Whether one character is a letter, a mark, a number or a connector such as "_".
bool is_word_character(std::string_view character);

/// How many bytes at the start of `bytes` are valid UTF-8.
size_t valid_utf8_size(std::string_view bytes);

/// How many bytes at the end of `bytes` start a character that further bytes could complete.
size_t unfinished_utf8_size(std::string_view bytes);

/// Returns `bytes` as valid UTF-8, with one U+FFFD for each ill-formed sequence.
std::string repair_utf8(std::string_view bytes);

}  // namespace bitlens
