#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace bitlens {

/// Turns a stream's bytes into UTF-8, a chunk at a time, by the rules of decode_text().
class TextDecoder {
 public:
  /// The text of the characters that `chunk` completes. The stream's first chunk must hold the
  /// whole of any byte-order mark.
  std::string decode(std::string chunk, bool is_last);

 private:
  void take_byte_order_mark(std::string& chunk);
  void check_utf8(std::string_view bytes) const;

  /// Leaves in `bytes` only the start of an unfinished character.
  std::string convert_to_utf8(std::string& bytes) const;

  std::string_view encoding_;  ///< As iconv names it. Empty: the stream has no byte-order mark.
  uint64_t offset_ = 0;        ///< The bytes of the stream that have been decoded.
  std::string unfinished_;     ///< The start of a character that the next chunk completes.
};

}  // namespace bitlens
