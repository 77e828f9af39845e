#include "tokenizer/readers/sentencepiece_reader.h"

#include <cmath>
#include <string>

#include "base/error.h"
#include "base/files.h"
#include "base/os/mapped_file.h"
#include "tokenizer/models/scored_bpe.h"
#include "tokenizer/models/unigram.h"
#include "tokenizer/readers/protobuf.h"
#include "tokenizer/stages/character_map.h"

namespace bitlens {
namespace {

// Field numbers of SentencePiece's messages.
namespace model_field {
constexpr int kPieces = 1;
constexpr int kTrainer = 2;
constexpr int kNormalizer = 3;
constexpr int kDenormalizer = 5;
}  // namespace model_field

namespace piece_field {
constexpr int kSpelling = 1;
constexpr int kScore = 2;
constexpr int kType = 3;
}  // namespace piece_field

namespace trainer_field {
constexpr int kModelType = 3;
constexpr int kWhitespaceAsSuffix = 24;
constexpr int kByteFallback = 35;
constexpr int kBosId = 41;
constexpr int kEosId = 42;
}  // namespace trainer_field

namespace normalizer_field {
constexpr int kCharacterMap = 2;
constexpr int kAddDummyPrefix = 3;
constexpr int kRemoveExtraWhitespaces = 4;
constexpr int kEscapeWhitespaces = 5;
}  // namespace normalizer_field

constexpr int kUnigramModelType = 1;
constexpr int kBpeModelType = 2;

void read_proto_pieces(const ProtobufMessage& model, TokenizerDefinition& definition) {
  const std::vector<std::string_view> pieces = model.repeated(model_field::kPieces);
  if (pieces.empty()) fail("expected a SentencePiece model, found no pieces");
  Vocabulary& vocabulary = definition.vocabulary;
  vocabulary.reserve(pieces.size());
  for (const std::string_view bytes : pieces) {
    const ProtobufMessage piece(bytes);
    const std::string spelling(piece.bytes(piece_field::kSpelling));
    const float score = piece.real(piece_field::kScore);
    if (std::isnan(score)) fail("the score of piece {} is not a number", vocabulary.size());
    const TokenKind kind = token_kind_from(piece.integer(piece_field::kType, 1));
    const Token token = vocabulary.set(vocabulary.size(), {spelling, score, kind});

    if (is_special(kind)) definition.make_control(token);
    if (kind == TokenKind::user_defined) {
      definition.added_tokens[token] = {.token = token, .spelling = spelling, .normalized = true};
    }
  }
}

void read_proto_trainer(const ProtobufMessage& trainer, TokenizerDefinition& definition) {
  if (trainer.integer(trainer_field::kWhitespaceAsSuffix, 0) != 0) {
    fail("treat_whitespace_as_suffix is not supported");
  }
  const Vocabulary& vocabulary = definition.vocabulary;
  Fallback fallback{.bytes = trainer.integer(trainer_field::kByteFallback, 0) != 0};
  for (Token token = 0; token < vocabulary.size() && !fallback.unknown; ++token) {
    if (vocabulary[token].kind == TokenKind::unknown) fallback.unknown = token;
  }
  if (!fallback.unknown) fail("expected a piece for unknown text, found none");

  const int64_t type = trainer.integer(trainer_field::kModelType, kUnigramModelType);
  if (type == kUnigramModelType) {
    definition.model = std::make_unique<Unigram>(vocabulary, fallback, Unigram::Precision::f32);
  } else if (type == kBpeModelType) {
    definition.model = std::make_unique<ScoredBpe>(fallback);
  } else {
    fail("expected model type 1 (unigram) or 2 (BPE), found {}", type);
  }

  // A model without one of these stores -1.
  const int64_t bos = trainer.integer(trainer_field::kBosId, 1);
  const int64_t eos = trainer.integer(trainer_field::kEosId, 2);
  if (vocabulary.contains(bos)) definition.bos = static_cast<Token>(bos);
  if (vocabulary.contains(eos)) definition.eos = static_cast<Token>(eos);
  definition.decoding.byte_tokens = fallback.bytes;
}

void read_proto_normalizer(const ProtobufMessage& normalizer, SpacePrefix space_prefix,
                           TokenizerDefinition& definition) {
  std::vector<Normalizer>& steps = definition.normalizers;
  const std::string_view rules = normalizer.bytes(normalizer_field::kCharacterMap);
  if (!rules.empty()) steps.push_back(character_map_normalizer(rules));
  if (normalizer.integer(normalizer_field::kRemoveExtraWhitespaces, 1) != 0) {
    steps.push_back(replace_normalizer(Pattern::regex(" +"), " "));
    // A marker that the text itself spells is trimmed from the end like a space.
    steps.push_back(replace_normalizer(Pattern::regex(R"(\A |(?<![ ▁])[ ▁]++\z)"), ""));
  }

  if (normalizer.integer(normalizer_field::kEscapeWhitespaces, 1) == 0) {
    fail("escape_whitespaces = false is not supported");
  }
  steps.push_back(space_marker_normalizer());
  definition.decoding.space_marker = kSpaceMarker;

  if (normalizer.integer(normalizer_field::kAddDummyPrefix, 1) == 0) return;
  const std::string marker(kSpaceMarker);
  if (space_prefix == SpacePrefix::every_segment) steps.push_back(prepend_normalizer(marker));
  if (space_prefix == SpacePrefix::first_segment) {
    definition.pre_tokenizers.push_back(prefix_step(marker, true));
  }
  definition.decoding.strips_leading_space = space_prefix != SpacePrefix::none;
}

}  // namespace

TokenizerDefinition read_sentencepiece(const std::filesystem::path& path,
                                       SpacePrefix space_prefix) {
  const FileBytes file = FileBytes::map(path);
  return with_context(path.string(), [&] {
    reject_placeholder(file.text());
    const ProtobufMessage model(file.text());
    TokenizerDefinition definition;
    read_proto_pieces(model, definition);

    // It comes after the pieces, so a file cut between two pieces is caught here.
    if (model.repeated(model_field::kNormalizer).empty()) fail("the normalizer_spec is missing");
    const ProtobufMessage denormalizer(model.bytes(model_field::kDenormalizer));
    if (!denormalizer.bytes(normalizer_field::kCharacterMap).empty()) {
      fail("denormalization rules are not supported");
    }
    read_proto_trainer(ProtobufMessage(model.bytes(model_field::kTrainer)), definition);
    read_proto_normalizer(ProtobufMessage(model.bytes(model_field::kNormalizer)), space_prefix,
                          definition);
    return definition;
  });
}

}  // namespace bitlens
