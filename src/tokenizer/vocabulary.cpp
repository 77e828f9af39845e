#include "tokenizer/vocabulary.h"

#include <bit>
#include <charconv>
#include <utility>

#include "base/error.h"

namespace bitlens {
namespace {

/// Sixteen times the largest vocabulary in use, so that a corrupt id cannot exhaust memory.
constexpr int64_t kMaxTokens = int64_t{1} << 22;

uint32_t hash_spelling(std::string_view spelling) {
  return static_cast<uint32_t>(std::hash<std::string_view>()(spelling));
}

}  // namespace

TokenKind token_kind_from(int64_t value) {
  if (value < 1 || value > 6) fail("expected a token type from 1 to 6, found {}", value);
  return static_cast<TokenKind>(value);
}

std::optional<unsigned char> spelled_byte(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || spelling.back() != '>') {
    return std::nullopt;
  }
  unsigned char byte = 0;
  const char* digits_end = &spelling.back();
  if (std::from_chars(&spelling[3], digits_end, byte, 16).ptr != digits_end) return std::nullopt;
  return byte;
}

void Vocabulary::reserve(size_t count) {
  if (2 * count <= slots_.size()) return;
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(std::bit_ceil(2 * count)));
  entries_.reserve(slots_.size() / 2);
  for (const Slot& slot : old) {
    if (slot.token >= 0) slots_[probe(entries_[slot.token].spelling, slot.hash)] = slot;
  }
}

Token Vocabulary::set(int64_t id, Entry entry) {
  if (id < 0 || id >= kMaxTokens) fail("expected a token id below {}, found {}", kMaxTokens, id);
  const auto token = static_cast<Token>(id);
  reserve(filled_slots_ + 1);
  if (token >= size()) entries_.resize(token + 1);

  // A redefined token's old slot stays behind, and no longer matches any spelling.
  const uint32_t hash = hash_spelling(entry.spelling);
  Slot& slot = slots_[probe(entry.spelling, hash)];
  if (slot.token < 0) ++filled_slots_;
  slot = {hash, token};
  entries_[token] = std::move(entry);
  return token;
}

std::optional<Token> Vocabulary::find(std::string_view spelling) const {
  const Token token = slots_[probe(spelling, hash_spelling(spelling))].token;
  if (token < 0) return std::nullopt;
  return token;
}

Token Vocabulary::require(std::string_view spelling) const {
  const std::optional<Token> token = find(spelling);
  if (!token) fail("\"{}\" is not in the vocabulary", spelling);
  return *token;
}

std::vector<Token> Vocabulary::require_all(std::span<const std::string_view> spellings) const {
  const size_t mask = slots_.size() - 1;
  std::vector<uint32_t> hashes(spellings.size());
  for (size_t i = 0; i < spellings.size(); ++i) {
    hashes[i] = hash_spelling(spellings[i]);
    __builtin_prefetch(&slots_[hashes[i] & mask]);
  }
  for (const uint32_t hash : hashes) {
    const Token likely = slots_[hash & mask].token;
    if (likely >= 0) __builtin_prefetch(&entries_[likely]);
  }
  std::vector<Token> tokens(spellings.size());
  for (size_t i = 0; i < spellings.size(); ++i) {
    const Token found = slots_[probe(spellings[i], hashes[i])].token;
    tokens[i] = found >= 0 ? found : require(spellings[i]);
  }
  return tokens;
}

size_t Vocabulary::probe(std::string_view spelling, uint32_t hash) const {
  const size_t mask = slots_.size() - 1;
  for (size_t index = hash & mask;; index = (index + 1) & mask) {
    const Slot& slot = slots_[index];
    if (slot.token < 0) return index;
    if (slot.hash == hash && entries_[slot.token].spelling == spelling) return index;
  }
}

}  // namespace bitlens
