#include "bitlens/tokenizer.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/text/strings.h"
#include "base/text/utf8.h"
#include "checkpoint/checkpoint.h"
#include "tokenizer/definition.h"
#include "tokenizer/readers/folder_reader.h"
#include "tokenizer/readers/gguf_reader.h"
#include "tokenizer/stages/byte_alphabet.h"

namespace bitlens {
namespace {

AddedTokenFinder make_added_token_finder(const TokenizerDefinition& definition, bool normalized) {
  std::vector<AddedToken> tokens;
  for (const auto& [token, added] : definition.added_tokens) {
    if (added.normalized == normalized) tokens.push_back(added);
  }
  return AddedTokenFinder(std::move(tokens));
}

}  // namespace

struct Tokenizer::State {
  explicit State(TokenizerDefinition loaded)
      : definition(std::move(loaded)),
        raw_finder(make_added_token_finder(definition, false)),
        normalized_finder(make_added_token_finder(definition, true)) {}

  /// Appends the tokens of text that has no raw added token in it.
  void encode_segment(std::string_view text, bool opens_text, bool parse_special,
                      std::vector<Token>& tokens) const {
    const std::string normalized = normalize(definition.normalizers, text);
    for (const auto& segment : normalized_finder.split(normalized, parse_special)) {
      if (segment.token) {
        tokens.push_back(*segment.token);
      } else {
        encode_words({std::string(segment.text), opens_text}, tokens);
      }
      opens_text = false;
    }
  }

  /// Appends the tokens of normalized text that has no added token in it.
  void encode_words(Word text, std::vector<Token>& tokens) const {
    for (const Word& word : pre_tokenize(definition.pre_tokenizers, std::move(text))) {
      const std::vector<Token> encoded = definition.model->encode(word.text, definition.vocabulary);
      tokens.insert(tokens.end(), encoded.begin(), encoded.end());
    }
  }

  bool is_control(Token token) const {
    const Vocabulary& vocabulary = definition.vocabulary;
    return vocabulary.contains(token) && is_special(vocabulary[token].kind);
  }

  /// Drops from the start of a text the space that encoding put there.
  void strip_leading_space(std::string& text) const {
    if (definition.decoding.strips_leading_space && text.starts_with(' ')) text.erase(0, 1);
  }

  TokenizerDefinition definition;
  AddedTokenFinder raw_finder;
  AddedTokenFinder normalized_finder;
  mutable std::once_flag has_text_pieces;
  mutable std::vector<std::string> text_pieces;
};

Tokenizer::Tokenizer(std::shared_ptr<const State> state) : state_(std::move(state)) {}

Tokenizer Tokenizer::load(const std::filesystem::path& model) {
  std::error_code ignored;
  const std::filesystem::path located =
      has_tokenizer_files(model) ? model : locate_checkpoint(model);
  const bool is_folder = std::filesystem::is_directory(located, ignored);
  return Tokenizer(std::make_shared<const State>(is_folder ? read_tokenizer_folder(located)
                                                           : read_gguf_tokenizer(located)));
}

std::vector<Token> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  const std::string valid = repair_utf8(text);
  std::vector<Token> tokens;
  bool opens_text = true;
  for (const auto& segment : state_->raw_finder.split(valid, options.parse_special)) {
    if (segment.token) {
      tokens.push_back(*segment.token);
    } else {
      state_->encode_segment(segment.text, opens_text, options.parse_special, tokens);
    }
    opens_text = false;
  }

  if (options.add_special) {
    const std::vector<Token>& opening = state_->definition.opening;
    const std::vector<Token>& closing = state_->definition.closing;
    const bool already_opened = std::ranges::mismatch(opening, tokens).in1 == opening.end();
    if (!already_opened) tokens.insert(tokens.begin(), opening.begin(), opening.end());
    tokens.insert(tokens.end(), closing.begin(), closing.end());
  }
  return tokens;
}

std::string Tokenizer::decode(std::span<const Token> tokens, bool show_special) const {
  std::string bytes;
  for (const Token token : tokens) {
    if (show_special || !state_->is_control(token)) bytes += piece(token);
  }
  state_->strip_leading_space(bytes);
  return repair_utf8(bytes);
}

std::optional<Token> Tokenizer::find(std::string_view spelling) const {
  return spelling.empty() ? std::nullopt : state_->definition.vocabulary.find(spelling);
}

std::vector<std::string> Tokenizer::spellings() const {
  std::vector<std::string> all;
  all.reserve(size());
  for (Token token = 0; token < size(); ++token)
    all.push_back(repair_utf8(state_->definition.vocabulary[token].spelling));
  return all;
}

std::string Tokenizer::piece(Token token) const {
  if (token < 0) fail("expected a token id of 0 or more, found {}", token);
  if (token >= size()) return {};
  const Vocabulary::Entry& entry = state_->definition.vocabulary[token];
  const Decoding& decoding = state_->definition.decoding;
  if (entry.kind == TokenKind::unused) return {};
  if (is_special(entry.kind)) return entry.spelling;

  if (decoding.byte_tokens) {
    if (const auto byte = spelled_byte(entry.spelling)) return {static_cast<char>(*byte)};
  }
  if (decoding.byte_alphabet && entry.kind != TokenKind::user_defined) {
    return from_byte_alphabet(entry.spelling).value_or(entry.spelling);
  }
  // A normalized added token stands for all that it matches, which may include a leading space.
  const auto added = state_->definition.added_tokens.find(token);
  const bool is_added = added != state_->definition.added_tokens.end();
  const std::string& spelling = is_added ? added->second.spelling : entry.spelling;
  if (const std::string& marker = decoding.continuation_marker; !marker.empty())
    return spelling.starts_with(marker) ? spelling.substr(marker.size()) : " " + spelling;
  if (decoding.space_marker.empty()) return spelling;
  return replace_substrings(spelling, decoding.space_marker, " ");
}

const std::vector<std::string>& Tokenizer::text_pieces() const {
  std::call_once(state_->has_text_pieces, [this] {
    std::vector<std::string> pieces(size());
    for (Token token = 0; token < size(); ++token) {
      if (!state_->is_control(token)) pieces[token] = piece(token);
    }
    state_->text_pieces = std::move(pieces);
  });
  return state_->text_pieces;
}

int64_t Tokenizer::size() const { return state_->definition.vocabulary.size(); }
std::optional<Token> Tokenizer::bos() const { return state_->definition.bos; }
std::optional<Token> Tokenizer::eos() const { return state_->definition.eos; }
const std::vector<Token>& Tokenizer::stop_tokens() const { return state_->definition.stop_tokens; }

const std::vector<Token>& Tokenizer::suppressed_tokens() const {
  return state_->definition.suppressed_tokens;
}

TextStream::TextStream(Tokenizer tokenizer, bool starts_text)
    : tokenizer_(std::move(tokenizer)), at_start_(starts_text) {}

std::string TextStream::push(Token token) {
  if (tokenizer_.state_->is_control(token)) return {};
  pending_ += tokenizer_.piece(token);
  if (at_start_ && !pending_.empty()) {
    tokenizer_.state_->strip_leading_space(pending_);
    at_start_ = false;
  }
  const size_t ready = pending_.size() - unfinished_utf8_size(pending_);
  std::string text = repair_utf8(std::string_view(pending_).substr(0, ready));
  pending_.erase(0, ready);
  return text;
}

std::string TextStream::finish() { return repair_utf8(std::exchange(pending_, {})); }

}  // namespace bitlens
