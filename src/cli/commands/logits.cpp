#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "bitlens/session.h"
#include "bitlens/vision.h"
#include "cli/commands/commands.h"
#include "cli/models.h"
#include "cli/output_file.h"
#include "cli/reports/npy.h"
#include "cli/terminal/interrupt.h"

namespace bitlens::cli {
namespace {

Token parse_token(std::string_view word) {
  while (word.starts_with(' ')) word.remove_prefix(1);
  while (word.ends_with(' ')) word.remove_suffix(1);
  Token token = 0;
  const char* end = word.data() + word.size();
  const std::from_chars_result result = std::from_chars(word.data(), end, token);
  if (result.ec == std::errc::invalid_argument || result.ptr != end) {
    throw UsageError(fmt::format("--tokens: expected ids separated by commas, found '{}'", word));
  }
  if (result.ec != std::errc()) fail("token {} is outside the vocabulary", word);
  return token;
}

std::vector<Token> parse_token_list(std::string_view list) {
  std::vector<Token> tokens;
  for (size_t start = 0; start <= list.size();) {
    const size_t end = std::min(list.find(',', start), list.size());
    tokens.push_back(parse_token(list.substr(start, end - start)));
    start = end + 1;
  }
  return tokens;
}

}  // namespace

void execute(const LogitsCommand& command) {
  if (!command.tokens && !command.prompt) throw UsageError("logits needs --tokens or --prompt");
  if (command.output.empty()) throw UsageError("--output: expected a file name");
  std::vector<Token> tokens;
  if (command.tokens) tokens = parse_token_list(*command.tokens);
  const Model model = load_model(command.model, command.load, !command.images.empty());
  std::vector<ImageTile> tiles;
  if (command.prompt && !command.images.empty()) {
    const Vision vision(model);
    const std::vector<PreparedImage> images = load_images(vision, command.images);
    tokens = model.tokenizer().encode(vision.expand(*command.prompt, images));
    tiles = vision.place(tokens, images);
  } else if (command.prompt) {
    tokens = model.tokenizer().encode(*command.prompt);
  }

  const InterruptGuard guard;  // So that Ctrl-C removes the unfinished file.
  OutputFile output(command.output);
  output.write(npy_header(std::ssize(tokens), model.info().shape.vocabulary));
  Session(model).feed_with_images(
      tokens, tiles, [&](int64_t /*position*/, std::span<const float> logits) {
        if (is_interrupted()) fail("interrupted");
        output.write({reinterpret_cast<const char*>(logits.data()), logits.size_bytes()});
      });
  output.commit();
}

}  // namespace bitlens::cli
