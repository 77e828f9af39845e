#include "tokenizer/stages/added_tokens.h"

#include <utility>

#include "base/text/utf8.h"

namespace bitlens {
namespace {

std::string_view without_trailing_whitespace(std::string_view text) {
  while (!text.empty()) {
    const std::string_view last = character_before(text, text.size());
    if (!is_whitespace(last)) break;
    text.remove_suffix(last.size());
  }
  return text;
}

size_t skip_whitespace_from(std::string_view text, size_t offset) {
  while (offset < text.size() && is_whitespace(character_at(text, offset))) {
    offset += character_at(text, offset).size();
  }
  return offset;
}

bool touches_word(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 && is_word_character(character_before(text, begin))) ||
         (end < text.size() && is_word_character(character_at(text, end)));
}

}  // namespace

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::vector<PrefixIndex::Key> keys;
  for (size_t i = 0; i < tokens_.size(); ++i) {
    // Part of a character would cut the text into segments that are not valid UTF-8.
    const std::string& spelling = tokens_[i].spelling;
    if (repair_utf8(spelling) == spelling) keys.push_back({spelling, static_cast<int>(i)});
  }
  index_ = PrefixIndex(std::move(keys));
}

std::vector<AddedTokenFinder::Segment> AddedTokenFinder::split(std::string_view text,
                                                               bool parse_special) const {
  std::vector<Segment> segments;
  size_t plain_begin = 0;
  for (size_t offset = 0; offset < text.size();) {
    const AddedToken* found = longest_at(text, offset, parse_special);
    if (found == nullptr) {
      ++offset;
      continue;
    }
    std::string_view plain = text.substr(plain_begin, offset - plain_begin);
    if (found->strips_left) plain = without_trailing_whitespace(plain);
    if (!plain.empty()) segments.push_back({std::nullopt, plain});
    segments.push_back({found->token, {}});

    offset += found->spelling.size();
    if (found->strips_right) offset = skip_whitespace_from(text, offset);
    plain_begin = offset;
  }
  if (plain_begin < text.size()) segments.push_back({std::nullopt, text.substr(plain_begin)});
  return segments;
}

const AddedToken* AddedTokenFinder::longest_at(std::string_view text, size_t offset,
                                               bool parse_special) const {
  const AddedToken* longest = nullptr;
  index_.for_each_prefix(text.substr(offset), [&](size_t size, int index) {
    const AddedToken& candidate = tokens_[index];
    if (candidate.special && !parse_special) return;
    if (candidate.single_word && touches_word(text, offset, offset + size)) return;
    longest = &candidate;
  });
  return longest;
}

}  // namespace bitlens
