#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bitlens/types.h"

namespace bitlens {

/// How SentencePiece vocabularies spell a space.
inline constexpr std::string_view kSpaceMarker = "▁";

/// The values are those that SentencePiece and GGUF store.
enum class TokenKind : uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

/// The kind with a stored value. Throws if there is none.
TokenKind token_kind_from(int64_t value);

/// Whether tokens of this kind stand for no text.
inline bool is_special(TokenKind kind) {
  return kind == TokenKind::control || kind == TokenKind::unknown;
}

/// The byte that a spelling such as "<0x0A>" names.
std::optional<unsigned char> spelled_byte(std::string_view spelling);

/// Every token's spelling, as its file gives it, looked up in either direction.
class Vocabulary {
 public:
  struct Entry {
    std::string spelling;
    double score = 0;
    TokenKind kind = TokenKind::unused;
  };

  /// Makes room for `count` tokens.
  void reserve(size_t count);

  /// Defines or redefines token `id`, and returns it. Ids that are skipped stay unused.
  Token set(int64_t id, Entry entry);

  void set_kind(Token token, TokenKind kind) { entries_[token].kind = kind; }

  /// The token with this spelling; of several, the one set last.
  std::optional<Token> find(std::string_view spelling) const;

  /// Like `find`, but throws if there is no such token.
  Token require(std::string_view spelling) const;

  /// `require` for a few dozen spellings at once, which lets their cache misses overlap.
  std::vector<Token> require_all(std::span<const std::string_view> spellings) const;

  bool contains(int64_t id) const { return id >= 0 && id < size(); }
  const Entry& operator[](Token token) const { return entries_[token]; }
  Token size() const { return static_cast<Token>(entries_.size()); }

 private:
  struct Slot {
    uint32_t hash = 0;
    Token token = -1;
  };

  /// The slot that holds `spelling`, or the empty one where it belongs.
  size_t probe(std::string_view spelling, uint32_t hash) const;

  std::vector<Entry> entries_;
  /// An open-addressed table, at most half full. It loads without an allocation per token.
  std::vector<Slot> slots_ = std::vector<Slot>(2);
  size_t filled_slots_ = 0;
};

}  // namespace bitlens
