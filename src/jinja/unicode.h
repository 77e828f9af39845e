#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/text/utf8.h"

// Python's string operations, on UTF-8. A byte that is not valid UTF-8 counts as one character,
// U+FFFD, and is copied unchanged.
namespace bitlens::jinja {

/// Removes the first character of `text`, which is not empty, and charges the sandbox for it.
Character take_character(std::string_view& text);

/// Removes the last character of `text`, which is not empty, and charges the sandbox for it.
Character take_last_character(std::string_view& text);

int64_t count_characters(std::string_view text);
std::vector<std::string_view> split_characters(std::string_view text);

bool is_space(int32_t code);
bool is_line_break(int32_t code);
bool is_letter(int32_t code);
bool is_digit(int32_t code);
bool is_printable(int32_t code);

std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);
/// The first character in upper case and the rest in lower.
std::string capitalize(std::string_view text);
/// Whether `text` has letters with case, all of them in that case.
bool is_lower(std::string_view text);
bool is_upper(std::string_view text);

enum class Ends { left, right, both };

/// `text` without the given characters at its ends; without white space if `characters` is null.
std::string_view strip(std::string_view text, Ends ends, const std::string* characters = nullptr);

/// The byte offset of the first or the last `part` in `text`, or npos. Both take linear time.
size_t find_first(std::string_view text, std::string_view part);
size_t find_last(std::string_view text, std::string_view part);

/// Replaces the first `count` occurrences, or all of them if `count` is negative.
std::string replace(std::string_view text, std::string_view old_part, std::string_view new_part,
                    int64_t count = -1);

std::vector<std::string_view> split_lines(std::string_view text, bool keep_ends = false);

}  // namespace bitlens::jinja
