#include "base/text/utf8.h"

#include <utf8proc.h>

#include <algorithm>

namespace bitlens {
namespace {

enum class SequenceState { complete, unfinished, ill_formed };

struct ByteSequence {
  size_t size;
  SequenceState state;
};

/// The longest start of `bytes` that a character could begin with, and at least one byte.
ByteSequence first_sequence(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {1, SequenceState::complete};
  if (lead < 0xC2 || lead > 0xF4) return {1, SequenceState::ill_formed};

  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  unsigned char lowest = 0x80;
  unsigned char highest = 0xBF;
  if (lead == 0xE0) lowest = 0xA0;
  if (lead == 0xED) highest = 0x9F;
  if (lead == 0xF0) lowest = 0x90;
  if (lead == 0xF4) highest = 0x8F;

  size_t size = 2;
  if (lead >= 0xE0) size = lead >= 0xF0 ? 4 : 3;
  for (size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {i, SequenceState::unfinished};
    const auto byte = static_cast<unsigned char>(bytes[i]);
    if (byte < lowest || byte > highest) return {i, SequenceState::ill_formed};
    lowest = 0x80;
    highest = 0xBF;
  }
  return {size, SequenceState::complete};
}

utf8proc_int32_t code_point_of(std::string_view character) {
  utf8proc_int32_t code_point = 0;
  utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(character.data()),
                   static_cast<utf8proc_ssize_t>(character.size()), &code_point);
  return code_point;
}

}  // namespace

std::string_view character_before(std::string_view text, size_t offset) {
  size_t start = offset - 1;
  while (start > 0 && (static_cast<unsigned char>(text[start]) & 0xC0) == 0x80) --start;
  return text.substr(start, offset - start);
}

bool is_whitespace(std::string_view character) {
  const utf8proc_int32_t code_point = code_point_of(character);
  if ((code_point >= '\t' && code_point <= '\r') || code_point == 0x85) return true;
  const utf8proc_category_t category = utf8proc_category(code_point);
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

bool is_word_character(std::string_view character) {
  const utf8proc_category_t category = utf8proc_category(code_point_of(character));
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC;
}

std::string repair_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const ByteSequence sequence = first_sequence(bytes);
    text += sequence.state == SequenceState::complete ? bytes.substr(0, sequence.size) : "\uFFFD";
    bytes.remove_prefix(sequence.size);
  }
  return text;
}

size_t unfinished_utf8_size(std::string_view bytes) {
  for (size_t size = 1; size <= std::min<size_t>(3, bytes.size()); ++size) {
    const std::string_view tail = bytes.substr(bytes.size() - size);
    if (first_sequence(tail).state == SequenceState::unfinished) return size;
  }
  return 0;
}

std::string replace_substrings(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t found = text.find(from); found != std::string_view::npos; found = text.find(from)) {
    result += text.substr(0, found);
    result += to;
    text.remove_prefix(found + from.size());
  }
  result += text;
  return result;
}

}  // namespace bitlens
