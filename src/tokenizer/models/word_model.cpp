#include "tokenizer/models/word_model.h"

#include <fmt/format.h>

namespace bitlens {

void Fallback::append(std::string_view character, const Vocabulary& vocabulary,
                      std::vector<Token>& tokens) const {
  const size_t old_size = tokens.size();
  if (bytes) {
    for (const unsigned char byte : character) {
      const std::optional<Token> token = vocabulary.find(fmt::format("<0x{:02X}>", byte));
      if (token) tokens.push_back(*token);
    }
    if (tokens.size() == old_size + character.size()) return;
    tokens.resize(old_size);
  }
  if (!unknown) return;
  const bool fused = fuse_unknown && !tokens.empty() && tokens.back() == *unknown;
  if (!fused) tokens.push_back(*unknown);
}

}  // namespace bitlens
