#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;

namespace bitlens {

/// Groups of three digits, counted from the right, as Cohere's tokenizers split numbers.
inline constexpr std::string_view kThousandsSplit = R"(\d{1,3}(?=(?:\d{3})*\b))";

/// A range of bytes, from `begin` up to `end`.
struct TextRange {
  size_t begin = 0;
  size_t end = 0;
};

/// Something to search valid UTF-8 for. Copies are cheap, and one may be used from many threads.
class Pattern {
 public:
  /// Compiles a regular expression in the dialect of tokenizer.json, which is Oniguruma's.
  static Pattern regex(std::string_view expression);

  /// Compiles a regular expression in the dialect of JSON Schema, which is ECMAScript's.
  static Pattern ecmascript(std::string_view expression);

  /// Matches exactly `text`.
  static Pattern literal(std::string_view text);

  /// Every match, from left to right and without overlaps. A long match takes no call stack.
  std::vector<TextRange> find_all(std::string_view text) const;

  /// Whether it matches anywhere in `text`, which may be empty.
  bool occurs_in(std::string_view text) const;

 private:
  std::optional<TextRange> find(std::string_view text, size_t offset) const;
  Pattern(std::string_view source, uint32_t options);

  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace bitlens
