#include "tokenizer/stages/normalizers.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/text/strings.h"
#include "tokenizer/stages/growth.h"
#include "tokenizer/vocabulary.h"

namespace bitlens {
namespace {

using CodePoints = std::vector<utf8proc_int32_t>;

CodePoints decompose_each(std::string_view text, utf8proc_option_t options) {
  CodePoints codes;
  std::array<utf8proc_int32_t, 32> parts{};  // The longest decomposition has 18.
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  for (utf8proc_ssize_t place = 0; place < std::ssize(text);) {
    utf8proc_int32_t code = 0;
    const utf8proc_ssize_t size = utf8proc_iterate(bytes + place, std::ssize(text) - place, &code);
    const utf8proc_ssize_t count =
        size < 0 ? size
                 : utf8proc_decompose_char(code, parts.data(), parts.size(), options, nullptr);
    if (count < 0) fail("the tokenizer cannot normalize this text: {}", utf8proc_errmsg(count));
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
    place += size;
  }
  return codes;
}

/// utf8proc does this by swapping neighbours, which takes hours for a few megabytes of marks.
void sort_combining_marks(CodePoints& codes) {
  const auto rank = [](utf8proc_int32_t code) {
    return utf8proc_get_property(code)->combining_class;
  };
  for (auto first = codes.begin(); first != codes.end();) {
    const auto last = std::ranges::find(first, codes.end(), 0, rank);
    if (last - first > 1) std::ranges::stable_sort(first, last, {}, rank);
    first = last == codes.end() ? last : last + 1;
  }
}

std::string to_unicode_form(std::string_view text, UnicodeForm form) {
  const bool ascii = std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
  if (ascii) return std::string(text);

  const bool composed = form == UnicodeForm::nfc || form == UnicodeForm::nfkc;
  const bool compatible = form == UnicodeForm::nfkc || form == UnicodeForm::nfkd;
  const auto options = static_cast<utf8proc_option_t>(
      UTF8PROC_STABLE | (composed ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
      (compatible ? UTF8PROC_COMPAT : 0));
  CodePoints codes = decompose_each(text, options);
  sort_combining_marks(codes);
  codes.push_back(0);  // UTF-8 is written in place, with a zero after it.
  const utf8proc_ssize_t size = utf8proc_reencode(codes.data(), std::ssize(codes) - 1, options);
  if (size < 0) fail("the tokenizer cannot normalize this text: {}", utf8proc_errmsg(size));
  return {reinterpret_cast<const char*>(codes.data()), static_cast<size_t>(size)};
}

}  // namespace

std::string normalize(const std::vector<Normalizer>& steps, std::string_view text) {
  std::string result(text);
  for (const Normalizer& step : steps) {
    result = step(result);
    check_text_growth(text.size(), result.size());
  }
  return result;
}

Normalizer unicode_normalizer(UnicodeForm form) {
  return [form](std::string_view text) { return to_unicode_form(text, form); };
}

Normalizer prepend_normalizer(std::string prefix) {
  return [prefix = std::move(prefix)](std::string_view text) {
    return text.empty() ? std::string() : prefix + std::string(text);
  };
}

Normalizer replace_normalizer(Pattern pattern, std::string replacement) {
  return
      [pattern = std::move(pattern), replacement = std::move(replacement)](std::string_view text) {
        std::string result;
        size_t copied = 0;
        for (const TextRange& match : pattern.find_all(text)) {
          result += text.substr(copied, match.begin - copied);
          result += replacement;
          check_text_growth(text.size(), result.size());
          copied = match.end;
        }
        result += text.substr(copied);
        return result;
      };
}

Normalizer space_marker_normalizer() {
  return [](std::string_view text) { return replace_substrings(text, " ", kSpaceMarker); };
}

}  // namespace bitlens
