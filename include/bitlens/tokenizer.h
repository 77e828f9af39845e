#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bitlens/types.h"

namespace bitlens {

struct EncodeOptions {
  /// Add the BOS and EOS that the tokenizer asks for. A BOS that the text spells is not doubled.
  bool add_special = true;
  /// Read the spelling of a control token, such as "<|im_end|>", as that token and not as text.
  bool parse_special = true;
};

/// Turns text into tokens and back. Copies are cheap, and one may be used from many threads.
class Tokenizer {
 public:
  /// Reads the vocabulary of a GGUF file, or of a model's folder.
  static Tokenizer load(const std::filesystem::path& model);

  /// The tokens of `text`. A byte sequence that is not UTF-8 is read as U+FFFD.
  std::vector<Token> encode(std::string_view text, const EncodeOptions& options = {}) const;

  /// The text of a whole sequence, as valid UTF-8. Control tokens are left out unless
  /// `show_special` is set.
  std::string decode(std::span<const Token> tokens, bool show_special = false) const;

  /// The bytes that one token stands for, which may be part of a UTF-8 character. An id from
  /// `size()` up, which a model with a padded vocabulary can produce, stands for none.
  std::string piece(Token token) const;

  /// The token that the vocabulary spells so, such as "<think>", if there is one.
  std::optional<Token> find(std::string_view spelling) const;

  /// Each token as its vocabulary spells it, such as "Ġthe" or "▁the".
  std::vector<std::string> spellings() const;

  /// The piece of every token, in order, but nothing for a control token. Made on first use.
  const std::vector<std::string>& text_pieces() const;

  /// One more than the highest id.
  int64_t size() const;

  /// The tokens that begin and end a text, if the model names them.
  std::optional<Token> bos() const;
  std::optional<Token> eos() const;

  /// Every token that ends a reply: EOS, end of turn, and those of generation_config.json.
  const std::vector<Token>& stop_tokens() const;

  /// The model's `suppress_tokens`, which generation never draws.
  const std::vector<Token>& suppressed_tokens() const;

 private:
  friend class TextStream;
  struct State;
  explicit Tokenizer(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
};

/// Decodes tokens as they arrive, into chunks that are each valid UTF-8.
class TextStream {
 public:
  /// `starts_text` says that the first token opens a text, so a space that the tokenizer put
  /// before it is dropped.
  explicit TextStream(Tokenizer tokenizer, bool starts_text = false);

  /// The text that `token` completes; empty in the middle of a character or for a control token.
  std::string push(Token token);

  /// Ends the stream. An unfinished character becomes U+FFFD.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  bool at_start_;
  std::string pending_;
};

}  // namespace bitlens
