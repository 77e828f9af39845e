#include "cli/commands/completion.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/strings.h"

namespace bitlens::cli {
namespace {

/// Where it offers nothing, the shell offers files.
std::string bash_script(const std::vector<CommandWords>& commands) {
  std::string names;
  std::string cases;
  for (const CommandWords& command : commands) {
    names += command.name + " ";
    std::string flags;
    for (const CommandWords::Flag& flag : command.flags) {
      flags += " --" + flag.name;
      if (flag.values.empty()) continue;
      cases += fmt::format("    {}:--{}:*) words='{}' ;;\n", command.name, flag.name,
                           fmt::join(flag.values, " "));
    }
    cases += fmt::format("    {}:*:-*) words='{}' ;;\n", command.name, flags);
  }
  return fmt::format(R"(_bitlens() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words=
  case ${{COMP_WORDS[1]}}:${{COMP_WORDS[COMP_CWORD - 1]}}:$word in
{}  esac
  ((COMP_CWORD > 1)) || words='{}--help --version'
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _bitlens bitlens
)",
                     cases, names);
}

std::string fish_script(const std::vector<CommandWords>& commands) {
  const auto quote = [](const std::string& text) {
    return "'" + replace_substrings(text, "'", "\\'") + "'";
  };
  std::string script;
  for (const CommandWords& command : commands) {
    script += fmt::format("complete -c bitlens -f -n __fish_use_subcommand -a {} -d {}\n",
                          command.name, quote(command.help));
    for (const CommandWords::Flag& flag : command.flags) {
      script += fmt::format("complete -c bitlens -n '__fish_seen_subcommand_from {}' -l {} -d {}",
                            command.name, flag.name, quote(flag.help));
      script +=
          flag.values.empty() ? "\n" : fmt::format(" -x -a '{}'\n", fmt::join(flag.values, " "));
    }
  }
  return script;
}

}  // namespace

std::string completion_script(const std::string& shell, const std::vector<CommandWords>& commands) {
  if (shell == "fish") return fish_script(commands);
  return (shell == "zsh" ? "autoload -U +X bashcompinit && bashcompinit\n" : "") +
         bash_script(commands);
}

}  // namespace bitlens::cli
