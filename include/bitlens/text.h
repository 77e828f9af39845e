#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace bitlens {

/// The text that `bytes` hold, as UTF-8 with no byte-order mark. A mark may say that they are
/// UTF-8, UTF-16 or UTF-32; without one they must be UTF-8 with no NUL. Anything else throws, and
/// the message gives the offset of the first bad byte. Line ends stay as they are.
std::string decode_text(std::string bytes);

/// Called when a handled signal breaks the wait for a pipe. Reading goes on unless it throws.
using OnSignal = std::function<void()>;

/// The text of a file or a pipe, as decode_text() reads it, up to 1 GiB. Errors name the file.
std::string read_text(const std::filesystem::path& path, const OnSignal& on_signal = {});

/// Streams the lines of a file or a pipe of any size, as decode_text() reads it. Any thread may
/// use it.
class TextLines {
 public:
  explicit TextLines(const std::filesystem::path& path, const OnSignal& on_signal = {});
  TextLines(TextLines&& other) noexcept;
  TextLines& operator=(TextLines&& other) noexcept;
  ~TextLines();

  /// The next line, without its LF, CRLF or CR, or nothing after the last. Errors name the file.
  std::optional<std::string> next();

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace bitlens
