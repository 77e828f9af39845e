#pragma once

#include <optional>
#include <string>

namespace bitlens::cli {

/// The content of a file, which may be a pipe, as decode_text() reads it.
std::string read_text_file(const std::string& path);

bool input_is_terminal();

/// Whether standard input has something to read, or has ended, within a moment.
bool input_is_ready();

/// Standard input, to its end.
std::string read_all_input();

/// A line from the terminal, without its newline. Nothing after Ctrl-D or Ctrl-C.
std::optional<std::string> read_input_line();

}  // namespace bitlens::cli
