#include "cli/terminal/line_editor.h"

#include <histedit.h>
#include <langinfo.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/error.h"
#include "base/text/utf8.h"
#include "cli/terminal/console.h"
#include "cli/terminal/input.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/keyboard.h"

namespace bitlens::cli {
namespace {

constexpr int kMessagesRemembered = 1000;

/// The editor shows only what the locale calls printable, and a model's text is always UTF-8.
void use_utf8_locale() {
  for (const char* name : {"", "C.UTF-8", "en_US.UTF-8"}) {
    if (std::setlocale(LC_CTYPE, name) != nullptr &&
        std::string_view(nl_langinfo(CODESET)) == "UTF-8")
      return;
  }
}

void bracket_pastes(bool is_on) {
  if (isatty(STDERR_FILENO) != 0) write_all(STDERR_FILENO, is_on ? "\x1B[?2004h" : "\x1B[?2004l");
}

std::optional<std::string> read_plain_line() {
  write_all(STDERR_FILENO, "> ");
  std::string line;
  // Polled, because the signal may go to another thread and so not break a read.
  while (!is_interrupted()) {
    if (!input_is_ready()) continue;
    char byte = 0;
    const ssize_t count = read(STDIN_FILENO, &byte, 1);
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (count <= 0) break;
    if (byte == '\n') return line;
    line += byte;
  }
  return std::nullopt;
}

}  // namespace

struct LineEditor::State {
  static int read_key(EditLine* from, wchar_t* key) {
    State* state = nullptr;
    el_get(from, EL_CLIENTDATA, &state);
    if (!std::exchange(state->has_prompted, true)) bracket_pastes(true);
    const LineInfoW* line = el_wline(from);
    state->has_text = line->lastchar != line->buffer;
    const std::optional<wchar_t> next = state->keyboard.next();
    *key = next.value_or(0);
    return next ? 1 : 0;
  }

  static const char* prompt(EditLine* /*from*/) { return "> "; }

  std::unique_ptr<HistoryW, decltype(&history_wend)> past{history_winit(), history_wend};
  std::unique_ptr<EditLine, decltype(&el_end)> editor{nullptr, el_end};
  Keyboard keyboard;
  bool has_prompted = false;
  bool has_text = false;
};

LineEditor::LineEditor() : state_(std::make_unique<State>()) {
  use_utf8_locale();
  state_->editor.reset(el_init("bitlens", stdin, stderr, stderr));
  EditLine* editor = state_->editor.get();
  if (editor == nullptr || !state_->past) fail("cannot set up the terminal");
  HistEventW event{};
  history_w(state_->past.get(), &event, H_SETSIZE, kMessagesRemembered);
  history_w(state_->past.get(), &event, H_SETUNIQUE, 1);
  el_wset(editor, EL_HIST, history_w, state_->past.get());
  el_set(editor, EL_CLIENTDATA, state_.get());
  el_set(editor, EL_GETCFN, State::read_key);
  el_set(editor, EL_PROMPT, State::prompt);
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_BIND, "^I", "ed-insert", nullptr);
  el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
  el_set(editor, EL_BIND, "^R", "em-inc-search-prev", nullptr);
  el_set(editor, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
  el_source(editor, nullptr);
  int edits = 0;
  el_get(editor, EL_EDITMODE, &edits);
  const char* kind = std::getenv("TERM");
  if (edits == 0 || isatty(STDERR_FILENO) == 0 ||
      (kind != nullptr && std::string_view(kind) == "emacs")) {
    state_->editor.reset();  // It could show nothing, so the terminal's own line mode serves.
    return;
  }
  // In its own line mode, the terminal would cut what is pasted during a reply at 4,095 bytes.
  el_set(editor, EL_SETTY, "-x", "-icanon", "-echo", nullptr);
}

LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read() {
  if (!state_->editor) return read_plain_line();
  while (true) {
    state_->has_prompted = false;
    el_resize(state_->editor.get());
    int count = 0;
    const wchar_t* typed = el_wgets(state_->editor.get(), &count);
    bracket_pastes(false);
    if (typed == nullptr || is_interrupted()) {
      if (!is_interrupted() || !state_->has_text) return std::nullopt;
      clear_interrupt();
      print_note("");
      continue;
    }
    std::wstring line(typed, count);
    if (line.ends_with(L'\n')) line.pop_back();
    HistEventW event{};
    if (!line.empty()) history_w(state_->past.get(), &event, H_ENTER, line.c_str());
    std::string text;
    for (const wchar_t code : line) text += encode_character(code);
    return state_->keyboard.with_pastes(std::move(text));
  }
}

}  // namespace bitlens::cli
