#include "tokenizer/stages/character_map.h"

#include <algorithm>
#include <cstdint>
#include <string>

#include "base/dtype.h"
#include "base/error.h"
#include "base/text/utf8.h"

namespace bitlens {
namespace {

/// The rules are a u32 size, a double-array trie of that many bytes, and the replacements, each
/// ended by a zero byte. The trie's leaves hold offsets into the replacements.
class CharacterMap {
 public:
  explicit CharacterMap(std::string_view rules) {
    const size_t trie_size = rules.size() < 4 ? 0 : load_unaligned<uint32_t>(rules.data());
    if (trie_size < 4 || trie_size > rules.size() - 4) fail("the character map is cut short");
    trie_ = rules.substr(4, trie_size);
    replacements_ = rules.substr(4 + trie_size);
  }

  std::string operator()(std::string_view text) const {
    std::string result;
    while (!text.empty()) {
      const Rule rule = longest_rule(text);
      result += rule.replacement;
      text.remove_prefix(rule.matched_size);
    }
    return repair_utf8(result);  // Corrupt rules could give anything.
  }

 private:
  struct Rule {
    size_t matched_size;
    std::string_view replacement;
  };

  /// A node has its label in bits 0 to 7 and the offset of its children from bit 10 up.
  static constexpr uint32_t kHasLeaf = 1U << 8;
  static constexpr uint32_t kOffsetIsShifted = 1U << 9;
  static constexpr uint32_t kIsLeaf = 1U << 31;

  /// The most bytes in a rule's match or its replacement. A corrupt trie may have cycles.
  static constexpr size_t kLongestRule = 256;

  static uint32_t children_offset(uint32_t node) {
    return (node >> 10) << ((node & kOffsetIsShifted) != 0 ? 8 : 0);
  }

  uint32_t node_at(size_t index) const {
    if (index >= trie_.size() / 4) fail("the tokenizer's character map is corrupt");
    return load_unaligned<uint32_t>(&trie_[4 * index]);
  }

  std::string_view replacement_at(size_t offset) const {
    const size_t end = replacements_.find('\0', offset);
    if (end == std::string::npos || end - offset > kLongestRule)
      fail("the tokenizer's character map is corrupt");
    return std::string_view(replacements_).substr(offset, end - offset);
  }

  /// The longest rule that starts `text`; failing that, one that keeps a character.
  Rule longest_rule(std::string_view text) const {
    const std::string_view character = character_at(text, 0);
    Rule rule{character.size(), character};
    size_t index = children_offset(node_at(0));
    for (size_t depth = 0; depth < std::min(text.size(), kLongestRule); ++depth) {
      const auto byte = static_cast<unsigned char>(text[depth]);
      index ^= byte;
      const uint32_t node = node_at(index);
      if ((node & (kIsLeaf | 0xFF)) != byte) break;
      index ^= children_offset(node);
      if ((node & kHasLeaf) != 0) rule = {depth + 1, replacement_at(node_at(index) & ~kIsLeaf)};
    }
    return rule;
  }

  std::string trie_;
  std::string replacements_;
};

}  // namespace

Normalizer character_map_normalizer(std::string_view compiled_rules) {
  return CharacterMap(compiled_rules);
}

}  // namespace bitlens
