#include "cli/terminal/chat.h"

#include <cstdlib>

#include "base/error.h"
#include "base/text/strings.h"
#include "cli/terminal/console.h"
#include "cli/terminal/line_editor.h"

namespace bitlens::cli {
namespace {

constexpr std::string_view kChatHelp =
    "/clear         Forget the messages so far\n"
    "/system TEXT   Set the system message, or with no TEXT remove it\n"
    "/image FILE    Add a picture to the next message\n"
    "/bye           Exit\n"
    "The arrow keys edit a line, and bring back earlier ones. A paste is one message, however "
    "many\n"
    "lines it has. Start with a space to send a word that starts with a slash.";

/// A path as a terminal writes it when a file is dropped on it, or as a shell would read it.
std::string typed_path(std::string path) {
  const bool is_quoted =
      path.size() > 1 && path.front() == path.back() && (path[0] == '\'' || path[0] == '"');
  path = is_quoted ? path.substr(1, path.size() - 2) : replace_substrings(path, "\\ ", " ");
  const char* home = std::getenv("HOME");
  return path.starts_with("~/") && home != nullptr ? home + path.substr(1) : path;
}

/// Returns false to end the chat.
bool obey(Conversation& conversation, std::string_view command, const std::string& argument) {
  if (command == "/bye" || command == "/exit" || command == "/quit") return false;
  if (command == "/help" || command == "/?") {
    print_note(kChatHelp);
  } else if (command == "/clear") {
    conversation.clear();
    print_note("The messages are forgotten.");
  } else if (command == "/system") {
    conversation.set_system(argument.empty() ? std::nullopt : std::optional(argument));
    print_note(argument.empty() ? "There is no system message now." : "The system message is set.");
  } else if (command == "/image") {
    if (argument.empty()) fail("expected /image FILE");
    conversation.show(std::vector{typed_path(argument)});
    print_note("The picture goes with your next message.");
  } else {
    fail("there is no command {}; see /help", command);
  }
  return true;
}

}  // namespace

void chat(Conversation& conversation, std::optional<int64_t> max_tokens) {
  LineEditor editor;
  print_note(
      "\nType a message, or /help. Ctrl-C stops a reply; Ctrl-C or Ctrl-D at the prompt exits.");
  while (const std::optional<std::string> line = editor.read()) {
    const size_t end = line->find_last_not_of(reply::kWhitespace) + 1;
    if (end == 0) continue;
    const std::string word = line->substr(0, line->find_first_of(reply::kWhitespace));
    try {
      // A path such as /etc/hosts is no command.
      if (word.starts_with('/') &&
          word.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) == std::string::npos) {
        const std::string_view rest =
            std::string_view(*line).substr(word.size(), end - word.size());
        if (!obey(conversation, word, std::string(reply::without_leading_space(rest)))) return;
      } else {
        conversation.reply(*line, max_tokens);
      }
    } catch (const Error& error) {
      // One message that is too long should not cost the whole chat.
      print_note(fmt::format("error: {}", error.what()));
    }
    print_note("");
  }
  print_note("");
}

}  // namespace bitlens::cli
