#include "jinja/unicode.h"

#include <utf8proc.h>

#include <cstring>

#include "jinja/sandbox.h"

namespace bitlens::jinja {
namespace {

constexpr int32_t kSharpS = 0xDF;

bool has_category(std::string_view text, utf8proc_category_t category) {
  while (!text.empty()) {
    if (utf8proc_category(take_character(text).code) == category) return true;
  }
  return false;
}

}  // namespace

Character take_character(std::string_view& text) {
  Sandbox::spend(2);
  const Character character = first_character(text);
  text.remove_prefix(character.bytes.size());
  return character;
}

Character take_last_character(std::string_view& text) {
  Sandbox::spend(2);
  const Character character = last_character(text);
  text.remove_suffix(character.bytes.size());
  return character;
}

int64_t count_characters(std::string_view text) {
  int64_t count = 0;
  for (; !text.empty(); ++count) take_character(text);
  return count;
}

std::vector<std::string_view> split_characters(std::string_view text) {
  Sandbox::spend(text.size() * sizeof(std::string_view));
  std::vector<std::string_view> characters;
  while (!text.empty()) characters.push_back(take_character(text).bytes);
  return characters;
}

bool is_line_break(int32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

bool is_space(int32_t code) {
  return code == '\t' || code == 0x1F || is_line_break(code) ||
         utf8proc_category(code) == UTF8PROC_CATEGORY_ZS;
}

bool is_letter(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
}

bool is_digit(int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_ND; }

bool is_printable(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

std::string to_lower(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto [bytes, code] = take_character(text);
    const int32_t lower = utf8proc_tolower(code);
    append(result, lower == code ? bytes : encode_character(lower));
  }
  return result;
}

std::string to_upper(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto [bytes, code] = take_character(text);
    const int32_t upper = utf8proc_toupper(code);
    if (code == kSharpS) {
      append(result, "SS");
    } else {
      append(result, upper == code ? bytes : encode_character(upper));
    }
  }
  return result;
}

std::string capitalize(std::string_view text) {
  if (text.empty()) return {};
  const std::string first = to_upper(take_character(text).bytes);
  return first + to_lower(text);
}

bool is_lower(std::string_view text) {
  return has_category(text, UTF8PROC_CATEGORY_LL) && !has_category(text, UTF8PROC_CATEGORY_LU);
}

bool is_upper(std::string_view text) {
  return has_category(text, UTF8PROC_CATEGORY_LU) && !has_category(text, UTF8PROC_CATEGORY_LL);
}

std::string_view strip(std::string_view text, Ends ends, const std::string* characters) {
  const auto strips = [&](const Character& character) {
    if (characters == nullptr) return is_space(character.code);
    return find_first(*characters, character.bytes) != std::string_view::npos;
  };
  if (ends != Ends::right) {
    for (std::string_view rest = text; !rest.empty() && strips(take_character(rest));) text = rest;
  }
  if (ends != Ends::left) {
    for (std::string_view rest = text; !rest.empty() && strips(take_last_character(rest));) {
      text = rest;
    }
  }
  return text;
}

size_t find_first(std::string_view text, std::string_view part) {
  if (part.empty()) return 0;
  if (part.size() > text.size()) return std::string_view::npos;
  // string_view::find is quadratic at worst, which the sandbox could not interrupt.
  const void* found = memmem(text.data(), text.size(), part.data(), part.size());
  if (found == nullptr) {
    Sandbox::spend(text.size());
    return std::string_view::npos;
  }
  const size_t offset = static_cast<const char*>(found) - text.data();
  Sandbox::spend(offset + part.size());
  return offset;
}

size_t find_last(std::string_view text, std::string_view part) {
  Sandbox::spend(text.size() + part.size());
  const size_t from_end =
      find_first(std::string(text.rbegin(), text.rend()), std::string(part.rbegin(), part.rend()));
  return from_end == std::string_view::npos ? from_end : text.size() - from_end - part.size();
}

std::string replace(std::string_view text, std::string_view old_part, std::string_view new_part,
                    int64_t count) {
  std::string result;
  for (int64_t done = 0; done != count; ++done) {
    const size_t offset = find_first(text, old_part);
    if (offset == std::string_view::npos) break;
    append(result, text.substr(0, offset));
    append(result, new_part);
    text.remove_prefix(offset + old_part.size());
    if (text.empty()) break;
    // An empty part matches before every character and at the end.
    if (old_part.empty()) append(result, take_character(text).bytes);
  }
  append(result, text);
  return result;
}

std::vector<std::string_view> split_lines(std::string_view text, bool keep_ends) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    Sandbox::spend(kStepWork);
    std::string_view rest = text;
    size_t length = 0;
    while (!rest.empty() && !is_line_break(take_character(rest).code)) {
      length = text.size() - rest.size();
    }
    if (text.substr(length).starts_with("\r\n")) rest.remove_prefix(1);
    lines.push_back(text.substr(0, keep_ends ? text.size() - rest.size() : length));
    text = rest;
  }
  return lines;
}

}  // namespace bitlens::jinja
