#include "cli/console.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace bitlens::cli {
namespace {

std::atomic<bool> status_is_shown = false;

/// The length of the character that opens `text`, or 0 if it is a control code or is not UTF-8.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return (lead >= ' ' && lead != 0x7F) || lead == '\n' || lead == '\t' ? 1 : 0;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  size_t length = 2;
  if (lead >= 0xE0) ++length;
  if (lead >= 0xF0) ++length;
  if (text.size() < length) return 0;

  uint32_t code = lead & (0x7FU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) return 0;
    code = (code << 6) | static_cast<uint32_t>(byte & 0x3F);
  }
  // Below these lie the second block of control codes, and overlong spellings.
  constexpr uint32_t kLeastCode[] = {0xA0, 0x800, 0x10000};
  return code >= kLeastCode[length - 2] ? length : 0;
}

size_t terminal_columns() {
  winsize size{};
  const bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return known ? size.ws_col : 80;
}

void clear_status() {
  if (status_is_shown.exchange(false)) write_all(STDERR_FILENO, "\r\x1B[K");
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    size_t length = printable_length(text);
    if (length > 0) {
      result += text.substr(0, length);
    } else {
      length = 1;
      // At the end of a streamed chunk, the newline is usually in the next one.
      const bool ends_line = text == "\r" || text.starts_with("\r\n");
      if (!ends_line) result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    }
    text.remove_prefix(length);
  }
  return result;
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<size_t>(written));
    } else if (errno == EAGAIN) {  // The parent process left the descriptor non-blocking.
      pollfd output{.fd = descriptor, .events = POLLOUT};
      poll(&output, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

void fail_to(std::string_view action, std::string_view name) {
  fail("cannot {} {}: {}", action, name, std::generic_category().message(errno));
}

void print_result(std::string_view text) {
  static const bool kIsTerminal = isatty(STDOUT_FILENO) != 0;
  clear_status();
  const std::string shown = kIsTerminal ? printable(text) : std::string(text);
  if (write_all(STDOUT_FILENO, shown)) return;
  if (errno == EPIPE) throw OutputClosed();
  fail_to("write", "standard output");
}

void print_note(std::string_view line) {
  clear_status();
  write_all(STDERR_FILENO, printable(line) + "\n");
}

void print_prompt_sign() {
  clear_status();
  write_all(STDERR_FILENO, "> ");
}

void show_status(std::string_view line) {
  static const bool kIsTerminal = isatty(STDERR_FILENO) != 0;
  if (line.empty() || !kIsTerminal) {
    clear_status();
    return;
  }
  // A line that wrapped could not be overwritten.
  const std::string shown = printable(line.substr(0, terminal_columns() - 1));
  write_all(STDERR_FILENO, "\r" + shown + "\x1B[K");
  status_is_shown = true;
}

std::string format_bytes(uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) return fmt::format("{:.2f} GB", size / 1e9);
  if (size >= 1e6) return fmt::format("{:.1f} MB", size / 1e6);
  if (size >= 1e3) return fmt::format("{:.1f} kB", size / 1e3);
  return fmt::format("{} B", bytes);
}

}  // namespace bitlens::cli
