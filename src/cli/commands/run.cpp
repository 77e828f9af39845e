#include <fmt/ranges.h>

#include "base/error.h"
#include "cli/chat_settings.h"
#include "cli/commands/commands.h"
#include "cli/models.h"
#include "cli/terminal/chat.h"
#include "cli/terminal/console.h"
#include "cli/terminal/conversation.h"
#include "cli/terminal/input.h"
#include "cli/terminal/interrupt.h"

namespace bitlens::cli {
namespace {

/// Standard input without the newline that `echo` and editors add; nothing if that is empty.
std::optional<std::string> read_piped_prompt() {
  show_status("reading standard input...");
  std::string text = read_all_input();
  show_status("");
  if (text.ends_with('\n')) text.resize(text.size() - (text.ends_with("\r\n") ? 2 : 1));
  if (text.empty()) return std::nullopt;
  return text;
}

void show_sample(Conversation& conversation, const RunCommand& command) {
  constexpr const char* kQuestion = "Why is the sky blue? Answer in two sentences.";
  constexpr const char* kOpening = "The best thing about living by the sea is";
  // A model that continues text seldom stops by itself.
  const int64_t limit = conversation.is_raw() ? 64 : 256;
  const std::string text = conversation.is_raw() ? kOpening : kQuestion;
  print_note("\n> " + text);
  conversation.reply(text, command.max_tokens.value_or(limit));
}

}  // namespace

void execute(const RunCommand& command) {
  check_sampling(command.sampling);
  template_variables(command.chat);  // Bad usage is found before a model is loaded.
  if (!command.images.empty() && !command.model)
    throw UsageError(
        "--image needs a MODEL that sees, such as HuggingFaceTB/SmolVLM-256M-Instruct");
  const LoadOptions load = with_draft_head(command.load, command.draft);
  const Model model = command.model ? load_model(*command.model, load, !command.images.empty())
                                    : load_default_model(load);
  Conversation conversation(model, command);

  std::optional<std::string> prompt = command.prompt;
  if (prompt && input_is_waiting())
    print_note(
        "warning: the piped input is not read with -p; to send both, give the text without -p");
  if (!prompt && !command.words.empty() && !input_is_terminal() && !input_is_ready())
    print_note("waiting for the piped input; give the text with -p to go without it");
  // A bare `bitlens run` has a sample to show, so it does not wait on an idle pipe.
  if (!prompt && !input_is_terminal() && (command.model || input_is_ready()))
    prompt = read_piped_prompt();
  if (!command.words.empty())
    prompt = fmt::format("{}{}", prompt ? *prompt + "\n\n" : "", fmt::join(command.words, " "));
  if (!prompt && command.model && !input_is_terminal())
    fail("there is no prompt: pass a TEXT, or pipe one in");

  const InterruptGuard guard;
  if (prompt) {
    conversation.reply(*prompt, command.max_tokens);
    return;
  }
  if (!command.model) show_sample(conversation, command);
  if (input_is_terminal()) chat(conversation, command.max_tokens);
}

}  // namespace bitlens::cli
