#include "tokenizer/stages/pre_tokenizers.h"

#include <utility>

#include "base/text/strings.h"
#include "tokenizer/stages/byte_alphabet.h"
#include "tokenizer/stages/growth.h"

namespace bitlens {
namespace {

struct SplitPart {
  TextRange range;
  bool is_delimiter;
};

/// Covers `text` with the matches of `pattern` and the gaps between them.
std::vector<SplitPart> find_split_parts(std::string_view text, const Pattern& pattern,
                                        bool invert) {
  std::vector<SplitPart> parts;
  size_t covered = 0;
  for (const TextRange& match : pattern.find_all(text)) {
    if (match.begin > covered) parts.push_back({{covered, match.begin}, invert});
    parts.push_back({match, !invert});
    covered = match.end;
  }
  if (covered < text.size()) parts.push_back({{covered, text.size()}, invert});
  return parts;
}

bool stay_together(const SplitPart& left, const SplitPart& right, SplitBehavior behavior) {
  switch (behavior) {
    case SplitBehavior::merged_with_previous: return !left.is_delimiter && right.is_delimiter;
    case SplitBehavior::merged_with_next: return left.is_delimiter && !right.is_delimiter;
    case SplitBehavior::contiguous: return left.is_delimiter == right.is_delimiter;
    default: return false;
  }
}

}  // namespace

std::vector<Word> pre_tokenize(const std::vector<PreTokenizer>& steps, Word word) {
  const size_t bytes_given = word.text.size();
  std::vector<Word> words;
  words.push_back(std::move(word));
  for (const PreTokenizer& step : steps) {
    std::vector<Word> next;
    next.reserve(words.size());
    for (const Word& current : words) step(current, next);
    words = std::move(next);
    size_t bytes = 0;
    for (const Word& current : words) bytes += current.text.size();
    check_text_growth(bytes_given, bytes);
  }
  return words;
}

PreTokenizer split_step(Pattern pattern, SplitBehavior behavior, bool invert) {
  return
      [pattern = std::move(pattern), behavior, invert](const Word& word, std::vector<Word>& out) {
        const std::vector<SplitPart> parts = find_split_parts(word.text, pattern, invert);
        size_t begin = 0;
        for (size_t i = 0; i < parts.size(); ++i) {
          if (i + 1 < parts.size() && stay_together(parts[i], parts[i + 1], behavior)) continue;
          const size_t end = parts[i].range.end;
          const bool removed = behavior == SplitBehavior::removed && parts[i].is_delimiter;
          if (end > begin && !removed) {
            out.push_back({word.text.substr(begin, end - begin), word.opens_text && begin == 0});
          }
          begin = end;
        }
      };
}

PreTokenizer prefix_step(std::string prefix, bool only_first) {
  return [prefix = std::move(prefix), only_first](const Word& word, std::vector<Word>& out) {
    const bool wanted = (word.opens_text || !only_first) && !word.text.starts_with(prefix);
    out.push_back({wanted ? prefix + word.text : word.text, word.opens_text});
  };
}

PreTokenizer mark_spaces_step(std::string marker) {
  return [marker = std::move(marker)](const Word& word, std::vector<Word>& out) {
    out.push_back({replace_substrings(word.text, " ", marker), word.opens_text});
  };
}

PreTokenizer byte_alphabet_step() {
  return [](const Word& word, std::vector<Word>& out) {
    out.push_back({to_byte_alphabet(word.text), word.opens_text});
  };
}

}  // namespace bitlens
