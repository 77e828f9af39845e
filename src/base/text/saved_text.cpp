#include "base/text/saved_text.h"

#include <iconv.h>

#include <array>
#include <cstdint>

#include "base/error.h"
#include "base/files.h"
#include "base/limits.h"
#include "base/os/mapped_file.h"

namespace bitlens {
namespace {

std::string convert_to_utf8(std::string& bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1)
    fail("this system cannot read {}; save the text as UTF-8", encoding);
  std::string text(bytes.size() * 3 / 2, '\0');
  char* from = bytes.data();
  char* to = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  if (unread > 0) fail("invalid {} at byte {}", encoding, bytes.size() - unread);
  text.resize(text.size() - room);
  return text;
}

/// Western text in UTF-16 has a zero in every other byte.
bool looks_like_utf16(std::string_view bytes) {
  bytes = bytes.substr(0, 4096);
  std::array<size_t, 2> zeros{};
  for (size_t i = 0; i < bytes.size(); ++i) zeros[i % 2] += bytes[i] == '\0' ? 1 : 0;
  return bytes.size() >= 8 && std::min(zeros[0], zeros[1]) == 0 &&
         zeros[0] + zeros[1] > bytes.size() * 2 / 5;
}

}  // namespace

std::string decode_saved_text(std::string bytes) {
  using namespace std::string_view_literals;
  if (bytes.starts_with("\xEF\xBB\xBF")) return bytes.erase(0, 3);
  if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv))
    return convert_to_utf8(bytes, "UTF-32");
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"))
    return convert_to_utf8(bytes, "UTF-16");
  if (looks_like_utf16(bytes))
    fail("this looks like UTF-16 with no byte-order mark; save it as UTF-8");
  return bytes;
}

std::string read_saved_text(const std::filesystem::path& path) {
  const FileBytes file = FileBytes::map(path);
  return with_context(path.string(), [&] {
    if (file.size() > kMostHeaderBytes)
      fail("expected at most {} bytes, found {}", kMostHeaderBytes, file.size());
    std::string text = decode_saved_text(std::string(file.text()));
    reject_placeholder(text);
    return text;
  });
}

}  // namespace bitlens
