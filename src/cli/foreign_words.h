#pragma once

#include "cli/commands/completion.h"

namespace bitlens::cli {

/// The command line with llama.cpp's flags put as ours. Throws a UsageError that names ours for one
/// that has no direct equal, and for a command or a flag that is nearly one of ours.
std::vector<std::string> in_our_words(std::vector<std::string> words,
                                      const std::vector<CommandWords>& commands);

}  // namespace bitlens::cli
