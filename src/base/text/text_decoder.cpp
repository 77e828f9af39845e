#include "base/text/text_decoder.h"

#include <iconv.h>

#include <cerrno>
#include <utility>

#include "base/error.h"
#include "base/text/utf8.h"

namespace bitlens {
namespace {

struct ByteOrderMark {
  std::string_view bytes;
  std::string_view encoding;
};

/// UTF-32LE's mark starts with UTF-16LE's, and so comes before it.
constexpr ByteOrderMark kByteOrderMarks[] = {{"\xEF\xBB\xBF", "UTF-8"},
                                             {{"\xFF\xFE\0\0", 4}, "UTF-32LE"},
                                             {{"\0\0\xFE\xFF", 4}, "UTF-32BE"},
                                             {"\xFF\xFE", "UTF-16LE"},
                                             {"\xFE\xFF", "UTF-16BE"}};

[[noreturn]] void fail_to_decode(std::string_view encoding, uint64_t offset) {
  if (encoding.empty()) fail("not UTF-8 text: no character at byte {}; save it as UTF-8", offset);
  fail("invalid {} at byte {}", encoding.substr(0, encoding.find_first_of("LB")), offset);
}

}  // namespace

std::string TextDecoder::decode(std::string chunk, bool is_last) {
  chunk.insert(0, unfinished_);
  if (offset_ == 0) take_byte_order_mark(chunk);
  const size_t size = chunk.size();
  std::string text;
  if (encoding_.empty() || encoding_ == "UTF-8") {
    unfinished_ = chunk.substr(size - unfinished_utf8_size(chunk));
    chunk.resize(size - unfinished_.size());
    check_utf8(chunk);
    text = std::move(chunk);
  } else {
    text = convert_to_utf8(chunk);
    unfinished_ = std::move(chunk);
  }
  offset_ += size - unfinished_.size();
  if (is_last && !unfinished_.empty()) fail_to_decode(encoding_, offset_);
  return text;
}

void TextDecoder::take_byte_order_mark(std::string& chunk) {
  for (const ByteOrderMark& mark : kByteOrderMarks) {
    if (!chunk.starts_with(mark.bytes)) continue;
    encoding_ = mark.encoding;
    offset_ = mark.bytes.size();
    chunk.erase(0, offset_);
    return;
  }
}

void TextDecoder::check_utf8(std::string_view bytes) const {
  const std::string_view valid = bytes.substr(0, valid_utf8_size(bytes));
  // Much UTF-16 is valid UTF-8 as well, and only its NULs keep it from being read as nonsense.
  if (const size_t nul = valid.find('\0'); encoding_.empty() && nul != std::string_view::npos) {
    fail("not UTF-8 text: a NUL at byte {}, as in UTF-16 with no byte-order mark; save it as UTF-8",
         offset_ + nul);
  }
  if (valid.size() < bytes.size()) fail_to_decode(encoding_, offset_ + valid.size());
}

std::string TextDecoder::convert_to_utf8(std::string& bytes) const {
  std::string text(bytes.size() * 3 / 2, '\0');
  iconv_t converter = iconv_open("UTF-8", std::string(encoding_).c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1)
    fail("this system cannot read {}; save the text as UTF-8", encoding_);
  char* from = bytes.data();
  char* to = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  const bool is_invalid =
      iconv(converter, &from, &unread, &to, &room) == SIZE_MAX && errno == EILSEQ;
  iconv_close(converter);
  if (is_invalid) fail_to_decode(encoding_, offset_ + bytes.size() - unread);
  bytes.erase(0, bytes.size() - unread);
  text.resize(text.size() - room);
  return text;
}

}  // namespace bitlens
