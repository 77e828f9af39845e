#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tokenizer/models/word_model.h"
#include "tokenizer/stages/added_tokens.h"
#include "tokenizer/stages/normalizers.h"
#include "tokenizer/stages/pre_tokenizers.h"
#include "tokenizer/vocabulary.h"

namespace bitlens {

/// How spellings turn back into text.
struct Decoding {
  bool byte_alphabet = false;         ///< Spellings are in the alphabet of byte-level vocabularies.
  bool byte_tokens = false;           ///< A spelling such as "<0x0A>" is that byte.
  std::string space_marker;           ///< What spells a space, if not a space.
  bool strips_leading_space = false;  ///< Encoding puts a space before the text.
  /// What starts a spelling that goes on with a word. Any other then starts with a space.
  std::string continuation_marker;
};

/// A tokenizer in the one form that every file format is read into.
struct TokenizerDefinition {
  Vocabulary vocabulary;

  // The stages of encoding, in order.
  std::map<Token, AddedToken> added_tokens;
  std::vector<Normalizer> normalizers;
  std::vector<PreTokenizer> pre_tokenizers;
  std::unique_ptr<const WordModel> model;
  std::vector<Token> opening;  ///< Put before the text: usually BOS or nothing.
  std::vector<Token> closing;  ///< Put after it: usually nothing or EOS.

  Decoding decoding;

  std::optional<Token> bos;
  std::optional<Token> eos;
  std::vector<Token> stop_tokens;
  std::vector<Token> suppressed_tokens;

  /// Makes `token` end a reply.
  void add_stop_token(Token token);

  /// Makes a token of the vocabulary a control token, found by its spelling.
  void make_control(Token token);

  /// Makes the control tokens that chat models are known to close a turn with end a reply.
  void stop_at_end_of_turn();

  /// Makes text of the control tokens with which a model that locates things writes its boxes, as
  /// in
  /// "<ref>cat</ref><box><12><40><500><990></box>".
  void keep_boxes_in_text();

  /// Sets whether BOS opens, or EOS closes, every text. Throws if it is wanted and not known.
  void set_adds_bos(bool adds);
  void set_adds_eos(bool adds);
};

}  // namespace bitlens
