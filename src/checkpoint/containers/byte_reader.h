#pragma once

#include <string>

#include "base/dtype.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/os/mapped_file.h"

namespace bitlens {

/// Walks a binary header, and checks every length against the file before using it.
class ByteReader {
 public:
  explicit ByteReader(const FileBytes& file) : file_(file) {}

  size_t position() const { return position_; }
  bool at_end() const { return position_ == file_.size(); }

  template <class T>
  T read() {
    return load_unaligned<T>(take(sizeof(T)));
  }

  std::string read_text(size_t length) {
    const auto* text = reinterpret_cast<const char*>(take(length));
    text_bytes_ += length;
    if (text_bytes_ > kMostHeaderBytes)
      fail("the header has more than {} bytes of text", kMostHeaderBytes);
    return {text, length};
  }

  /// Throws unless `size` more bytes are there. `what` says what they are.
  void require(size_t size, std::string_view what = "the header") const {
    if (size > file_.size() - position_) file_.slice(position_, size, what);
  }

  const std::byte* take(size_t size, std::string_view what = "the header") {
    require(size, what);
    position_ += size;
    return file_.data() + position_ - size;
  }

 private:
  const FileBytes& file_;
  size_t position_ = 0;
  size_t text_bytes_ = 0;
};

}  // namespace bitlens
