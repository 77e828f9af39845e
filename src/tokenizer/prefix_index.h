#pragma once

#include <algorithm>
#include <bitset>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace bitlens {

/// Finds which of many keys a text starts with.
class PrefixIndex {
 public:
  struct Key {
    std::string text;
    int value = 0;
  };

  PrefixIndex() = default;

  explicit PrefixIndex(std::vector<Key> keys) : keys_(std::move(keys)) {
    std::erase_if(keys_, [](const Key& key) { return key.text.empty(); });
    std::ranges::stable_sort(keys_, {}, &Key::text);
    for (const Key& key : keys_) first_bytes_.set(static_cast<unsigned char>(key.text[0]));
  }

  /// Calls `visit(size, value)` for each key that starts `text`, shortest first.
  template <class Visit>
  void for_each_prefix(std::string_view text, const Visit& visit) const {
    if (text.empty() || !first_bytes_[static_cast<unsigned char>(text[0])]) return;
    // The keys in [first, last) share the text's first `depth` bytes and are longer than that.
    auto first = keys_.begin();
    auto last = keys_.end();
    for (size_t depth = 0; depth < text.size() && first != last; ++depth) {
      const auto byte_of = [depth](const Key& key) {
        return static_cast<unsigned char>(key.text[depth]);
      };
      const auto byte = static_cast<unsigned char>(text[depth]);
      first = std::ranges::lower_bound(first, last, byte, {}, byte_of);
      last = std::ranges::upper_bound(first, last, byte, {}, byte_of);
      for (; first != last && first->text.size() == depth + 1; ++first) {
        visit(depth + 1, first->value);
      }
    }
  }

 private:
  std::vector<Key> keys_;  ///< Sorted.
  std::bitset<256> first_bytes_;
};

}  // namespace bitlens
