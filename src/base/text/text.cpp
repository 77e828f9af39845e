#include "bitlens/text.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/text/text_decoder.h"

namespace bitlens {
namespace {

/// Far beyond any context or test set, but it stops an endless stream before memory runs out.
constexpr size_t kMostTextBytes = size_t{1} << 30;

}  // namespace

/// The text of a file, a chunk at a time.
class TextChunks {
 public:
  TextChunks(const std::filesystem::path& path, OnSignal on_signal)
      : name_(path.string()), on_signal_(std::move(on_signal)) {
    while (!file_) {
      file_.reset(std::fopen(path.c_str(), "rbe"));
      if (!file_) fail_unless_interrupted("open");
    }
  }

  const std::string& name() const { return name_; }
  bool is_done() const { return is_done_; }

  /// After an error, it is done.
  std::string next() {
    constexpr size_t kChunkBytes = 1 << 16;
    is_done_ = true;
    std::string bytes = read(kChunkBytes);
    const bool is_last = bytes.size() < kChunkBytes;
    std::string text =
        with_context(name_, [&] { return decoder_.decode(std::move(bytes), is_last); });
    is_done_ = is_last;
    return text;
  }

 private:
  /// Fewer than `count` bytes only at the end of the file.
  std::string read(size_t count) {
    std::string bytes(count, '\0');
    size_t filled = 0;
    while (true) {
      filled += std::fread(bytes.data() + filled, 1, count - filled, file_.get());
      if (std::ferror(file_.get()) == 0) break;
      fail_unless_interrupted("read");
      std::clearerr(file_.get());
    }
    bytes.resize(filled);
    return bytes;
  }

  void fail_unless_interrupted(std::string_view action) const {
    if (errno != EINTR) fail("cannot {} {}: {}", action, name_, std::strerror(errno));
    if (on_signal_) on_signal_();
  }

  std::string name_;
  OnSignal on_signal_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  TextDecoder decoder_;
  bool is_done_ = false;
};

std::string decode_text(std::string bytes) { return TextDecoder().decode(std::move(bytes), true); }

std::string read_text(const std::filesystem::path& path, const OnSignal& on_signal) {
  std::string text;
  for (TextChunks chunks(path, on_signal); !chunks.is_done();) {
    const std::string chunk = chunks.next();
    if (text.size() + chunk.size() > kMostTextBytes) fail("{} is longer than 1 GiB", chunks.name());
    text += chunk;
  }
  return text;
}

struct TextLines::State {
  State(const std::filesystem::path& path, const OnSignal& on_signal) : chunks(path, on_signal) {}

  /// Makes `unread` not empty, unless the file has ended.
  bool refill() {
    while (unread.empty() && !chunks.is_done()) {
      chunk = chunks.next();
      unread = chunk;
    }
    return !unread.empty();
  }

  std::mutex mutex;
  TextChunks chunks;
  std::string chunk;
  std::string_view unread;  ///< The end of `chunk`.
  bool follows_cr = false;  ///< Whether the last line ended in CR, to which an LF would belong.
};

TextLines::TextLines(const std::filesystem::path& path, const OnSignal& on_signal)
    : state_(std::make_unique<State>(path, on_signal)) {}
TextLines::TextLines(TextLines&&) noexcept = default;
TextLines& TextLines::operator=(TextLines&&) noexcept = default;
TextLines::~TextLines() = default;

std::optional<std::string> TextLines::next() {
  const std::scoped_lock lock(state_->mutex);
  std::string_view& unread = state_->unread;
  if (std::exchange(state_->follows_cr, false) && state_->refill() && unread.starts_with('\n'))
    unread.remove_prefix(1);
  if (!state_->refill()) return std::nullopt;

  std::string line;
  while (state_->refill()) {
    const size_t length = std::min(unread.find_first_of("\r\n"), unread.size());
    if (line.size() + length > kMostTextBytes)
      fail("{} has a line longer than 1 GiB", state_->chunks.name());
    line += unread.substr(0, length);
    unread.remove_prefix(length);
    if (unread.empty()) continue;
    state_->follows_cr = unread.starts_with('\r');
    unread.remove_prefix(1);
    break;
  }
  return line;
}

}  // namespace bitlens
