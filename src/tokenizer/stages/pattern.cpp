#include "tokenizer/stages/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <new>

#include "base/error.h"
#include "base/text/utf8.h"

namespace bitlens {
namespace {

std::string describe_pcre2_error(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// Rewrites what PCRE2 would read differently from Oniguruma, or refuses it.
std::string to_pcre2_dialect(std::string_view expression) {
  // As written, this one scans to the end of a number for every group, which is quadratic. Here a
  // group that follows a group needs no scan, and a number that cannot match is skipped whole.
  if (expression == kThousandsSplit) {
    return R"(\G(?<=\d)\d{3}|\d{1,3}(?=(?:\d{3})*+(?![\w\p{M}\p{Pc}]))|\d++(*SKIP)(*FAIL))";
  }

  // Unicode's White_Space. PCRE2's own \s also takes U+180E.
  const std::string whitespace = R"(\t-\r\x{85}\p{Z})";
  std::string result;
  bool in_class = false;
  while (!expression.empty()) {
    const std::string_view item = expression.substr(0, expression[0] == '\\' ? 2 : 1);
    if (in_class && (item == "[" || expression.starts_with("&&"))) {
      fail("nested and intersected character classes are not supported");
    }
    if (item == "\\h" || item == "\\H") fail("{} is not supported", item);
    if (item == "[" || item == "]") in_class = item == "[";

    if (item == "\\s") {
      result += in_class ? whitespace : "[" + whitespace + "]";
    } else if (item == "\\S" && !in_class) {
      result += "[^" + whitespace + "]";
    } else {
      result += item;
    }
    expression.remove_prefix(item.size());
  }
  return result;
}

/// The memory that one thread's matches work in.
struct MatchScratch {
  /// Backtracking uses this much address space at most, and only touches what it needs.
  static constexpr size_t kMaxStackBytes = size_t{64} << 20;
  static constexpr size_t kFirstStackBytes = size_t{32} << 10;

  template <class T>
  using Owned = std::unique_ptr<T, void (*)(T*)>;

  MatchScratch() {
    if (!data || !context) throw std::bad_alloc();
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
  }

  Owned<pcre2_match_data> data{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
  Owned<pcre2_jit_stack> stack{pcre2_jit_stack_create(kFirstStackBytes, kMaxStackBytes, nullptr),
                               pcre2_jit_stack_free};
};

/// Lets a match backtrack over the whole text many times, but not exponentially often.
uint32_t match_step_limit(size_t text_size) {
  return static_cast<uint32_t>(std::min<size_t>(10'000'000 + 64 * text_size, UINT32_MAX));
}

}  // namespace

Pattern::Pattern(std::string_view source, uint32_t options) {
  int error = 0;
  PCRE2_SIZE error_offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                            options | PCRE2_UTF, &error, &error_offset, nullptr),
              pcre2_code_free);
  if (!code_) fail("{}", describe_pcre2_error(error));
  // Where this fails, PCRE2 interprets the pattern, with the same results.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

Pattern Pattern::regex(std::string_view expression) {
  return with_context(fmt::format("regular expression \"{}\"", expression), [&] {
    return Pattern(to_pcre2_dialect(expression),
                   PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C);
  });
}

Pattern Pattern::ecmascript(std::string_view expression) {
  return {expression, PCRE2_ALT_BSUX | PCRE2_ALLOW_EMPTY_CLASS | PCRE2_DOLLAR_ENDONLY |
                          PCRE2_MATCH_UNSET_BACKREF | PCRE2_NEVER_BACKSLASH_C};
}

Pattern Pattern::literal(std::string_view text) { return {text, PCRE2_LITERAL}; }

std::optional<TextRange> Pattern::find(std::string_view text, size_t offset) const {
  thread_local const MatchScratch scratch;
  pcre2_set_match_limit(scratch.context.get(), match_step_limit(text.size()));
  // Checking the UTF-8 on each call would make find_all() quadratic.
  const int status =
      pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), offset,
                  PCRE2_NO_UTF_CHECK, scratch.data.get(), scratch.context.get());
  if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (status < 0) fail("a pattern cannot search this text: {}", describe_pcre2_error(status));
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(scratch.data.get());
  return TextRange{bounds[0], bounds[1]};
}

bool Pattern::occurs_in(std::string_view text) const { return find(text, 0).has_value(); }

std::vector<TextRange> Pattern::find_all(std::string_view text) const {
  std::vector<TextRange> matches;
  for (size_t offset = 0; offset < text.size();) {
    const std::optional<TextRange> found = find(text, offset);
    if (!found) break;
    const TextRange match = *found;
    const bool empty = match.begin == match.end;
    const bool follows_match = !matches.empty() && matches.back().end == match.begin;
    if (!empty || !follows_match) matches.push_back(match);
    offset = match.end;
    if (empty && offset < text.size()) offset += character_at(text, offset).size();
  }
  return matches;
}

}  // namespace bitlens
