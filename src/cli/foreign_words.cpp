#include "cli/foreign_words.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text/nearest.h"
#include "cli/options.h"

namespace bitlens::cli {
namespace {

/// Each key is one or more spellings, between spaces.
using Spellings = std::initializer_list<std::pair<std::string_view, std::string_view>>;

constexpr std::string_view kModelFlags = " -m --model -hf -hfr --hf-repo ";

const Spellings kEqualFlags = {{" --temp ", "--temperature"},
                               {" --ctx-size --ctx ", "--context"},
                               {" --predict --n-predict ", "--max-tokens"},
                               {" --repeat-penalty ", "--repetition-penalty"},
                               {" --repeat-last-n ", "--repetition-window"},
                               {" -s ", "--seed"},
                               {" -sys --system-prompt ", "--system"},
                               {" -b -ub --ubatch-size ", "--batch-size"},
                               {" -np ", "--parallel"},
                               {" -a --alias ", "--name"},
                               {" -no-cnv --no-conversation ", "--raw"},
                               {" -md --model-draft -hfd --hf-repo-draft ", "--draft"},
                               {" --draft-max ", "--draft-length"},
                               {" -j --json-schema -jf --json-schema-file ", "--schema"},
                               {" --reverse-prompt ", "--stop"},
                               {" --chat-template-file ", "--chat-template"},
                               {" -mm ", "--mmproj"},
                               {" --control-vector ", "--steering"},
                               {" -f ", "--file"}};

const Spellings kAdviceOnFlags = {
    {" -ngl --n-gpu-layers --gpu-layers -dev -mg --main-gpu ",
     "a model runs on one device; use --device cuda or --device vulkan"},
    {" -ctk -ctv --cache-type-k --cache-type-v ", "use --kv-dtype, for both keys and values"},
    {" -hff --hf-file ", "name the file with the model, as owner/name:FILE"},
    {" -f --file ", "pipe the file in, as in `bitlens run MODEL < FILE`"},
    {" -tb --threads-batch ", "use --threads, for prompts and replies alike"},
    {" --grammar --grammar-file ", "use --schema, which takes a JSON Schema"},
    {" --reasoning-budget ", "use --no-think or --reasoning-effort"},
    {" -fa --flash-attn --jinja -cnv --conversation -i --interactive -st --single-turn -cb "
     "--cont-batching --embedding --embeddings --reranking --metrics ",
     "it is not needed, as bitlens does this by itself; leave it out"},
    {" --mlock --no-mmap ", "it is not needed, as the weights are always read into memory"}};

const Spellings kOtherCommands = {{" chat generate cli ", "run"},
                                  {" server start ", "serve"},
                                  {" show info ", "inspect"},
                                  {" download ", "pull"},
                                  {" ls ", "list"},
                                  {" remove delete ", "rm"},
                                  {" help ", "--help"},
                                  {" version ", "--version"}};

bool is_among(std::string_view spellings, const std::string& word) {
  return word.find(' ') == std::string::npos &&
         spellings.find(" " + word + " ") != std::string_view::npos;
}

/// Empty if there is none.
std::string_view look_up(const Spellings& table, const std::string& word) {
  for (const auto& [spellings, meaning] : table) {
    if (is_among(spellings, word)) return meaning;
  }
  return {};
}

const CommandWords::Flag* find_flag(const CommandWords& command, std::string_view word) {
  const auto found = std::ranges::find_if(command.flags, [&](const CommandWords::Flag& flag) {
    return word == "--" + flag.name || (!flag.letter.empty() && word == "-" + flag.letter);
  });
  return found != command.flags.end() ? &*found : nullptr;
}

/// "; did you mean ...?", or nothing if no name shares much with `word`.
std::string suggestion(const std::string& word, const std::vector<std::string>& names) {
  const auto extends = [&](const std::string& name) {
    return word.size() > 3 && name.starts_with(word);
  };
  const auto longer = std::ranges::find_if(names, extends);
  const std::string nearest = longer != names.end() ? *longer : nearest_names(word, names, 1).at(0);
  if (longer == names.end() && edit_cost(word, nearest) > std::min<size_t>(word.size() + 2, 9))
    return "";
  return fmt::format("; did you mean {}?", nearest);
}

const CommandWords& find_command(const std::string& word,
                                 const std::vector<CommandWords>& commands) {
  std::vector<std::string> names;
  for (const CommandWords& command : commands) {
    if (command.name == word) return command;
    names.push_back(command.name);
  }
  if (word.starts_with('-') || word.find_first_of("/.") != std::string::npos)
    throw UsageError("expected a command first, as in `bitlens run MODEL`");
  const std::string_view ours = look_up(kOtherCommands, word);
  throw UsageError(fmt::format(
      "there is no command {}{}", word,
      ours.empty() ? suggestion(word, names) : fmt::format("; did you mean {}?", ours)));
}

/// Our name for a flag that the command lacks, or the flag itself for the parser to judge.
std::string translate_flag(const CommandWords& command, const std::string& flag) {
  std::string ours(look_up(kEqualFlags, flag));
  if (find_flag(command, ours) != nullptr) return ours;
  if (const std::string_view advice = look_up(kAdviceOnFlags, flag); !advice.empty())
    throw UsageError(fmt::format("{}: {}", flag, advice));
  // The parser would read "-hx" as a wish for help, and "-seed" as "-s eed".
  const bool is_misspelt = flag.starts_with("-h") || find_flag(command, "-" + flag) != nullptr;
  if (!flag.starts_with("--") && !is_misspelt) return flag;
  std::vector<std::string> names;
  names.reserve(command.flags.size());
  for (const CommandWords::Flag& known : command.flags) names.push_back("--" + known.name);
  throw UsageError(
      fmt::format("{} has no option {}{}", command.name, flag, suggestion(flag, names)));
}

}  // namespace

std::vector<std::string> in_our_words(std::vector<std::string> words,
                                      const std::vector<CommandWords>& commands) {
  const auto first = std::ranges::find_if(
      words, [](const std::string& word) { return !is_among(" -v --verbose ", word); });
  if (first == words.end() || is_among(" -h --help --version ", *first)) return words;
  const CommandWords& command = find_command(*first, commands);
  const size_t start = first - words.begin() + 1;
  bool has_model = false;
  for (size_t index = start; index < words.size() && words[index] != "--"; ++index) {
    const size_t sign = words[index].starts_with("--") ? words[index].find('=') : std::string::npos;
    std::string flag = words[index].substr(0, sign);
    if (flag.size() < 2 || flag[0] != '-' || flag.find(' ') != std::string::npos) continue;
    if (is_among(kModelFlags, flag)) {  // The model is our first word.
      if (sign == std::string::npos) words.erase(words.begin() + static_cast<int64_t>(index));
      if (index == words.size()) throw UsageError(flag + ": expected a model");
      if (sign != std::string::npos) words[index].erase(0, sign + 1);
      if (std::exchange(has_model, true)) throw UsageError(flag + ": the model is given twice");
      // compare's two models keep their order.
      if (command.name != "compare") std::rotate(&words[start], &words[index], &words[index] + 1);
      continue;
    }
    if (find_flag(command, flag) == nullptr) {
      flag = translate_flag(command, flag);
      words[index].replace(0, sign, flag);
    }
    const CommandWords::Flag* known = find_flag(command, flag);
    if (known != nullptr && known->takes_value && sign == std::string::npos) ++index;
  }
  return words;
}

}  // namespace bitlens::cli
