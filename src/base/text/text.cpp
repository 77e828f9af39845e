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
  explicit TextChunks(const std::filesystem::path& path)
      : name_(path.string()), file_(std::fopen(path.c_str(), "rbe"), std::fclose) {
    if (!file_) fail("cannot open {}: {}", name_, std::strerror(errno));
  }

  const std::string& name() const { return name_; }
  bool is_done() const { return is_done_; }

  /// After an error, it is done.
  std::string next() {
    constexpr size_t kChunkBytes = 1 << 16;
    is_done_ = true;
    std::string bytes(kChunkBytes, '\0');
    bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file_.get()));
    if (std::ferror(file_.get()) != 0) fail("cannot read {}: {}", name_, std::strerror(errno));
    const bool is_last = bytes.size() < kChunkBytes;
    std::string text =
        with_context(name_, [&] { return decoder_.decode(std::move(bytes), is_last); });
    is_done_ = is_last;
    return text;
  }

 private:
  std::string name_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  TextDecoder decoder_;
  bool is_done_ = false;
};

std::string decode_text(std::string bytes) { return TextDecoder().decode(std::move(bytes), true); }

std::string read_text(const std::filesystem::path& path) {
  std::string text;
  for (TextChunks chunks(path); !chunks.is_done();) {
    const std::string chunk = chunks.next();
    if (text.size() + chunk.size() > kMostTextBytes) fail("{} is longer than 1 GiB", chunks.name());
    text += chunk;
  }
  return text;
}

struct TextLines::State {
  explicit State(const std::filesystem::path& path) : chunks(path) {}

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

TextLines::TextLines(const std::filesystem::path& path) : state_(std::make_unique<State>(path)) {}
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
