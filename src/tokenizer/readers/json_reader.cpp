#include "tokenizer/readers/json_reader.h"

#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "tokenizer/models/ranked_bpe.h"
#include "tokenizer/models/unigram.h"
#include "tokenizer/models/word_piece.h"
#include "tokenizer/readers/json_document.h"
#include "tokenizer/readers/json_stages.h"

namespace bitlens {
namespace {

std::unique_ptr<WordModel> read_json_bpe(const TokenizerDocument& document,
                                         const Vocabulary& vocabulary) {
  const JsonField model = document.settings["model"];
  if (model["dropout"].present() && model["dropout"].number() != 0) model["dropout"].unsupported();
  for (const std::string_view affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[affix].string_or("").empty()) model[affix].unsupported();
  }
  if (!model["merges"].is_array()) fail("model.merges: expected an array");

  Fallback fallback{.bytes = model["byte_fallback"].boolean_or(false),
                    .fuse_unknown = model["fuse_unk"].boolean_or(false)};
  // Some byte-level files name an unknown token that they neither have nor need.
  if (model["unk_token"].present()) fallback.unknown = vocabulary.find(model["unk_token"].string());
  return std::make_unique<RankedBpe>(document.merges, vocabulary, fallback,
                                     model["ignore_merges"].boolean_or(false));
}

std::unique_ptr<WordModel> read_json_unigram(const JsonField& model, const Vocabulary& vocabulary) {
  if (!model["vocab"].is_array()) fail("model.vocab: expected an array of spellings with scores");
  Fallback fallback{.bytes = model["byte_fallback"].boolean_or(false)};
  if (model["unk_id"].present()) fallback.unknown = read_token_id(model["unk_id"], vocabulary);
  return std::make_unique<Unigram>(vocabulary, fallback, Unigram::Precision::f64);
}

void read_json_model(TokenizerDocument& document, TokenizerDefinition& definition) {
  const JsonField model = document.settings["model"];
  // The oldest files leave the type out.
  const char* with_named_ids = model["max_input_chars_per_word"].present() ? "WordPiece" : "BPE";
  const std::string_view type =
      model["type"].string_or(model["vocab"].is_array() ? "Unigram" : with_named_ids);
  if (type != "BPE" && type != "Unigram" && type != "WordPiece") model["type"].unsupported();
  if (document.pieces.empty()) fail("model.vocab: expected tokens, found none");

  Vocabulary& vocabulary = definition.vocabulary;
  vocabulary.reserve(document.pieces.size());
  for (TokenizerDocument::Piece& piece : document.pieces) {
    if (vocabulary.contains(piece.id) &&
        vocabulary[static_cast<Token>(piece.id)].kind != TokenKind::unused) {
      fail("model.vocab: id {} is given to two tokens", piece.id);
    }
    vocabulary.set(piece.id, {std::move(piece.spelling), piece.score, TokenKind::normal});
  }
  if (type == "WordPiece") {
    definition.model = std::make_unique<WordPiece>(
        vocabulary.require(model["unk_token"].string_or("[UNK]")), "",
        std::string(model["continuing_subword_prefix"].string_or("##")),
        model["max_input_chars_per_word"].integer(1, 1000, WordPiece::kUsualLongestWord));
    return;
  }
  definition.model =
      type == "BPE" ? read_json_bpe(document, vocabulary) : read_json_unigram(model, vocabulary);
}

}  // namespace

TokenizerDefinition read_tokenizer_json(const std::filesystem::path& path) {
  const std::string text = read_model_text(path);
  return with_context(path.string(), [&] {
    TokenizerDocument document(text);
    const JsonField& settings = document.settings;

    TokenizerDefinition definition;
    read_json_model(document, definition);
    read_normalizer(settings["normalizer"], definition);
    read_pre_tokenizer(settings["pre_tokenizer"], definition);
    if (settings["added_tokens"].present()) {
      for (const JsonField& entry : settings["added_tokens"].elements()) {
        read_added_token(entry["id"].integer(), entry, definition);
      }
    }
    read_post_processor(settings["post_processor"], definition);
    read_decoder(settings["decoder"], definition.decoding);
    return definition;
  });
}

AddedToken& read_added_token(int64_t id, const JsonField& entry, TokenizerDefinition& definition) {
  const std::string content(entry["content"].string());
  Vocabulary& vocabulary = definition.vocabulary;
  if (!vocabulary.contains(id) || vocabulary[static_cast<Token>(id)].spelling != content) {
    vocabulary.set(id, {content, 0, TokenKind::user_defined});
  }

  const auto token = static_cast<Token>(id);
  const bool special = entry["special"].boolean_or(false);
  const bool normalized = entry["normalized"].boolean_or(!special);
  definition.added_tokens[token] = {
      .token = token,
      .spelling = normalized ? normalize(definition.normalizers, content) : content,
      .normalized = normalized,
      .strips_left = entry["lstrip"].boolean_or(false),
      .strips_right = entry["rstrip"].boolean_or(false),
      .single_word = entry["single_word"].boolean_or(false)};
  if (special || is_special(vocabulary[token].kind)) definition.make_control(token);
  return definition.added_tokens[token];
}

}  // namespace bitlens
