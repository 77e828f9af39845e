#include "cli/terminal/keyboard.h"

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/text/strings.h"
#include "base/text/utf8.h"
#include "cli/terminal/console.h"
#include "cli/terminal/interrupt.h"

namespace bitlens::cli {
namespace {

// A terminal in bracketed-paste mode puts these around a paste.
constexpr std::string_view kPasteStart = "\x1B[200~";
constexpr std::string_view kPasteEnd = "\x1B[201~";

/// The editor cannot show a line that is taller than the screen.
constexpr size_t kLongestShownPaste = 600;
constexpr int64_t kMostShownLines = 10;

/// Keys are polled for, because Ctrl-C's signal may go to another thread and so not break a read.
constexpr int kPollMilliseconds = 100;
constexpr int kLullMilliseconds = 10;

bool is_control_key(char byte) {
  return byte == 0x7F || (byte >= 0 && byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r');
}

/// For a terminal that does not bracket a paste: nobody types several lines, or so much, at once.
bool looks_pasted(std::string_view burst) {
  const bool has_lines = burst.find_first_of("\r\n") < burst.find_last_not_of("\r\n");
  return (burst.size() > kLongestShownPaste || (has_lines && !burst.starts_with('/'))) &&
         std::ranges::none_of(burst, is_control_key);
}

}  // namespace

bool Keyboard::read_more(int milliseconds) {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  if (has_ended_ || poll(&input, 1, milliseconds) <= 0) return false;
  std::array<char, 4096> bytes{};
  const ssize_t count = read(STDIN_FILENO, bytes.data(), bytes.size());
  has_ended_ = count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN);
  if (count > 0) unread_.append(bytes.data(), count);
  return count > 0;
}

/// Turns what has come at once into keys. Returns false if more must come first.
bool Keyboard::take_burst() {
  while (read_more(unread_.size() > kLongestShownPaste ? kPollMilliseconds : kLullMilliseconds)) {
  }
  const std::string_view burst = unread_;
  size_t size = std::min(burst.find(kPasteStart), burst.size() - unfinished_utf8_size(burst));
  if (burst.starts_with(kPasteStart)) {
    const size_t end = burst.find(kPasteEnd);
    if (end == std::string_view::npos) return false;
    add_paste(burst.substr(kPasteStart.size(), end - kPasteStart.size()));
    size = end + kPasteEnd.size();
  } else if (const std::string_view text = burst.substr(0, size); looks_pasted(text)) {
    const size_t end = text.find_last_not_of("\r\n") + 1;
    add_paste(text.substr(0, end));
    if (end < size) keys_.push_back(L'\n');
  } else {
    add_keys(text);
  }
  unread_.erase(0, size);
  return size > 0;
}

void Keyboard::add_keys(std::string_view text) {
  while (!text.empty()) {
    const Character key = first_character(text);
    keys_.push_back(static_cast<wchar_t>(key.code));
    text.remove_prefix(key.bytes.size());
  }
}

void Keyboard::add_paste(std::string_view pasted) {
  const std::string text = replace_substrings(replace_substrings(pasted, "\r\n", "\n"), "\r", "\n");
  const int64_t lines = 1 + std::ranges::count(text, '\n');
  if (text.size() <= kLongestShownPaste && lines <= kMostShownLines &&
      std::ranges::none_of(text, is_control_key)) {
    // Ctrl-V has the editor insert the next key, whatever it is bound to.
    return add_keys(replace_substrings(replace_substrings(text, "\n", "\x16\n"), "\t", "\x16\t"));
  }
  const std::string label = fmt::format("[paste {}: {} line{}, {}]", pastes_.size() + 1, lines,
                                        lines == 1 ? "" : "s", format_bytes(text.size()));
  pastes_.emplace_back(label, text);
  add_keys(label);
}

std::optional<wchar_t> Keyboard::next() {
  while (keys_.empty() && !is_interrupted() && !has_ended_) {
    if (unread_.empty() || !take_burst()) read_more(kPollMilliseconds);
  }
  if (keys_.empty() || is_interrupted()) {
    keys_.clear();
    unread_.clear();
    return std::nullopt;
  }
  const wchar_t key = keys_.front();
  keys_.pop_front();
  return key;
}

std::string Keyboard::with_pastes(std::string line) const {
  for (const auto& [label, text] : pastes_) line = replace_substrings(line, label, text);
  return line;
}

}  // namespace bitlens::cli
