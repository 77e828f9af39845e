#include "cli/terminal/input.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "base/error.h"
#include "bitlens/text.h"
#include "cli/terminal/console.h"

namespace bitlens::cli {
namespace {

std::string read_stream(std::FILE* stream, std::string_view name) {
  // Far beyond any context or test set, but it stops an endless stream before memory runs out.
  constexpr size_t kLongestText = size_t{1} << 30;
  std::string text;
  std::array<char, 1 << 16> buffer{};
  while (std::feof(stream) == 0) {
    text.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), stream));
    if (std::ferror(stream) != 0) fail_to("read", name);
    if (text.size() >= kLongestText) fail("{} is longer than {}", name, format_bytes(kLongestText));
  }
  return with_context(name, [&] { return decode_text(std::move(text)); });
}

}  // namespace

std::string read_text_file(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"),
                                                             std::fclose);
  if (!file) fail_to("read", path);
  return read_stream(file.get(), path);
}

bool input_is_terminal() { return isatty(STDIN_FILENO) != 0; }

bool input_is_ready() {
  constexpr int kMomentMilliseconds = 100;
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  return poll(&input, 1, kMomentMilliseconds) > 0 && (input.revents & POLLNVAL) == 0;
}

bool input_is_waiting() {
  int bytes = 0;
  return !input_is_terminal() && ioctl(STDIN_FILENO, FIONREAD, &bytes) == 0 && bytes > 0;
}

std::string read_all_input() { return read_stream(stdin, "standard input"); }

}  // namespace bitlens::cli
