#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace bitlens {

/// The bytes of the character that starts at `offset` of valid UTF-8.
inline std::string_view character_at(std::string_view text, size_t offset) {
  const auto lead = static_cast<unsigned char>(text[offset]);
  if (lead < 0xC0) return text.substr(offset, 1);
  if (lead < 0xE0) return text.substr(offset, 2);
  return text.substr(offset, lead < 0xF0 ? 3 : 4);
}

/// The bytes of the character that ends at `offset`, which is above zero, of valid UTF-8.
std::string_view character_before(std::string_view text, size_t offset);

/// Whether one character has Unicode's White_Space property.
bool is_whitespace(std::string_view character);

/// Whether one character is a letter, a mark, a number or a connector such as "_".
bool is_word_character(std::string_view character);

/// Returns `bytes` as valid UTF-8, with one U+FFFD for each ill-formed sequence.
std::string repair_utf8(std::string_view bytes);

/// How many bytes at the end of `bytes` start a character that further bytes could complete.
size_t unfinished_utf8_size(std::string_view bytes);

/// Returns `text` with every `from`, which is not empty, replaced by `to`.
std::string replace_substrings(std::string_view text, std::string_view from, std::string_view to);

}  // namespace bitlens
