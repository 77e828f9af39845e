#pragma once

#include <string>

namespace bitlens::cli {

/// The content of a file, which may be a pipe, as decode_text() reads it.
std::string read_text_file(const std::string& path);

bool input_is_terminal();

/// Whether standard input has something to read, or has ended, within a moment.
bool input_is_ready();

/// Whether a pipe or a file on standard input has bytes that are ready.
bool input_is_waiting();

/// Standard input, to its end.
std::string read_all_input();

}  // namespace bitlens::cli
