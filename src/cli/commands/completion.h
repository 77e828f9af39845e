#pragma once

#include <string>
#include <vector>

namespace bitlens::cli {

/// What a shell can offer after one command.
struct CommandWords {
  struct Flag {
    std::string name;  ///< Without its two dashes.
    std::string help;
    std::vector<std::string> values;  ///< Empty: it takes none, or any.
    std::string letter;               ///< Of its short form. Empty: it has none.
    bool takes_value = false;
  };

  std::string name;
  std::string help;
  std::vector<Flag> flags;
};

/// A script for "bash", "zsh" or "fish".
std::string completion_script(const std::string& shell, const std::vector<CommandWords>& commands);

}  // namespace bitlens::cli
