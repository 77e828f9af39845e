#include "tokenizer/stages/bert_stages.h"

#include <utf8proc.h>

#include <algorithm>

#include "base/text/utf8.h"

namespace bitlens {
namespace {

/// A step that calls `append(character, result)` on each character in turn.
template <class Append>
Normalizer by_character(Append append) {
  return [append](std::string_view text) {
    std::string result;
    while (!text.empty()) {
      const Character character = first_character(text);
      append(character, result);
      text.remove_prefix(character.bytes.size());
    }
    return result;
  };
}

void append_cleaned(const Character& character, std::string& text) {
  const utf8proc_category_t category = utf8proc_category(character.code);
  const bool is_layout = character.code == '\t' || character.code == '\n' || character.code == '\r';
  const bool is_control = category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
                          category == UTF8PROC_CATEGORY_CO;
  if (character.code == kReplacementCharacter || (is_control && !is_layout)) return;
  text += is_whitespace(character.bytes) ? " " : character.bytes;
}

bool is_ideograph(int32_t code) {
  constexpr std::pair<int32_t, int32_t> kRanges[] = {
      {0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
      {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
  return std::ranges::any_of(
      kRanges, [&](const auto& range) { return code >= range.first && code <= range.second; });
}

}  // namespace

Normalizer lowercase_normalizer() {
  return by_character([](const Character& character, std::string& text) {
    constexpr int32_t kDottedCapitalI = 0x130;  // The one letter that becomes two.
    text += character.code == kDottedCapitalI ? "i\u0307"
                                              : encode_character(utf8proc_tolower(character.code));
  });
}

void add_bert_normalizers(const BertNormalization& settings, std::vector<Normalizer>& steps) {
  if (settings.cleans) steps.push_back(by_character(append_cleaned));
  if (settings.separates_ideographs) {
    steps.push_back(by_character([](const Character& character, std::string& text) {
      const std::string_view gap = is_ideograph(character.code) ? " " : "";
      text.append(gap).append(character.bytes).append(gap);
    }));
  }
  if (settings.strips_accents) {
    steps.push_back(unicode_normalizer(UnicodeForm::nfd));
    steps.push_back(by_character([](const Character& character, std::string& text) {
      if (utf8proc_category(character.code) != UTF8PROC_CATEGORY_MN) text += character.bytes;
    }));
  }
  if (settings.lowers) steps.push_back(lowercase_normalizer());
}

void add_bert_pre_tokenizers(std::vector<PreTokenizer>& steps) {
  steps.push_back(split_step(Pattern::regex(R"(\s+)"), SplitBehavior::removed));
  steps.push_back(split_step(Pattern::regex(R"([!-/:-@\[-`{-~\p{P}])")));
}

}  // namespace bitlens
