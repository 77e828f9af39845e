#include "text/tokenizer/normalizers.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/utf8.h"
#include "text/tokenizer/vocabulary.h"

namespace bitlens {
namespace {

std::string to_unicode_form(std::string_view text, UnicodeForm form) {
  const bool ascii = std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
  if (ascii) return std::string(text);

  const bool composed = form == UnicodeForm::nfc || form == UnicodeForm::nfkc;
  int options = UTF8PROC_STABLE | (composed ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE);
  if (form == UnicodeForm::nfkc || form == UnicodeForm::nfkd) options |= UTF8PROC_COMPAT;

  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                             static_cast<utf8proc_ssize_t>(text.size()), &result,
                                             static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  if (size < 0) fail("the tokenizer cannot normalize this text: {}", utf8proc_errmsg(size));
  return {reinterpret_cast<const char*>(result), static_cast<size_t>(size)};
}

}  // namespace

std::string normalize(const std::vector<Normalizer>& steps, std::string_view text) {
  std::string result(text);
  for (const Normalizer& step : steps) result = step(result);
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
