#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

namespace bitlens::cli {

/// Thrown when the reader of standard output has left, as `head` does. That is no failure.
class OutputClosed : public std::exception {};

/// Writes to standard output at once: as it is to a file or pipe, printable() to a terminal.
void print_result(std::string_view text);

/// Writes a line to standard error, printable().
void print_note(std::string_view line);

/// Writes a piece of a model's thought to standard error, printable(), and dim on a terminal.
void print_thought(std::string_view text);

/// Shows `line` on standard error, if that is a terminal, until anything else is printed. An empty
/// line clears it.
void show_status(std::string_view line);

/// Writes all of `bytes`, or returns false with errno set.
bool write_all(int descriptor, std::string_view bytes);

/// Throws "cannot ACTION NAME: " and the meaning of errno.
[[noreturn]] void fail_to(std::string_view action, std::string_view name);

/// Such as "269.1 MB".
std::string format_bytes(uint64_t bytes);

}  // namespace bitlens::cli
