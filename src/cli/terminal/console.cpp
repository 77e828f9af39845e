#include "cli/terminal/console.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/text/printable.h"

namespace bitlens::cli {
namespace {

std::atomic<bool> status_is_shown = false;

size_t terminal_columns() {
  winsize size{};
  const bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return known ? size.ws_col : 80;
}

void clear_status() {
  if (status_is_shown.exchange(false)) write_all(STDERR_FILENO, "\r\x1B[K");
}

}  // namespace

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

void print_thought(std::string_view text) {
  static const bool kIsDim = isatty(STDERR_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr;
  clear_status();
  write_all(STDERR_FILENO, kIsDim ? "\x1B[2m" + printable(text) + "\x1B[0m" : printable(text));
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
