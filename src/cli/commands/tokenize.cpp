#include "bitlens/tokenizer.h"
#include "cli/commands/commands.h"
#include "cli/models.h"
#include "cli/terminal/console.h"
#include "cli/terminal/input.h"

namespace bitlens::cli {

void execute(const TokenizeCommand& command) {
  if (!command.text && !command.file) throw UsageError("tokenize needs TEXT or --file");
  const std::string text = command.file ? read_text_file(*command.file) : *command.text;
  const Tokenizer tokenizer = Tokenizer::load(fetch_model(command.model, /*vocabulary_only=*/true));

  const EncodeOptions options{.add_special = !command.plain, .parse_special = !command.plain};
  std::string line;
  for (const Token token : tokenizer.encode(text, options)) {
    if (!line.empty()) line += ' ';
    line += std::to_string(token);
  }
  print_result(line + "\n");
}

}  // namespace bitlens::cli
