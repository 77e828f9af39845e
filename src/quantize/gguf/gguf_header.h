#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "quantize/pieces.h"

namespace bitlens {

/// The header of a GGUF file of version 3, as it is put together. A key that is set again changes.
class GgufHeader {
 public:
  void set_count(const std::string& key, int64_t value);  ///< As u32.
  void set_number(const std::string& key, float value);
  void set_flag(const std::string& key, bool value);
  void set_text(const std::string& key, std::string_view value);
  void set_integers(const std::string& key, std::span<const int32_t> values);
  void set_numbers(const std::string& key, std::span<const float> values);
  void set_flags(const std::string& key, std::span<const uint8_t> values);
  void set_texts(const std::string& key, std::span<const std::string> values);

  /// A type and a value, as another file stores them.
  void set_stored(const std::string& key, std::string_view bytes);

  /// Writes the header, gives each piece's one tensor its offset, and makes the file whole in size.
  void start_file(std::span<Piece> pieces, StagedFile& file) const;

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace bitlens
