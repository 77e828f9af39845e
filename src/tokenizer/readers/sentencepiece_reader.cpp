#include "tokenizer/readers/sentencepiece_reader.h"

#include <cmath>
#include <protozero/pbf_reader.hpp>
#include <string>

#include "base/error.h"
#include "base/os/mapped_file.h"
#include "base/placeholder.h"
#include "tokenizer/models/scored_bpe.h"
#include "tokenizer/models/unigram.h"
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

using protozero::pbf_reader;
using protozero::pbf_wire_type;

/// Moves to the next value of `field`, if there is one. Protozero only asserts its type.
bool seek_field(pbf_reader& message, int field, pbf_wire_type type) {
  if (!message.next(field)) return false;
  if (!message.has_wire_type(type)) fail("invalid protobuf: field {} has the wrong type", field);
  return true;
}

/// An integer, enum or bool field. Of a field that is given twice, the last value counts.
int64_t integer_field(pbf_reader message, int field, int64_t fallback) {
  while (seek_field(message, field, pbf_wire_type::varint)) fallback = message.get_int64();
  return fallback;
}

/// A float field; zero if absent.
float float_field(pbf_reader message, int field) {
  float value = 0;
  while (seek_field(message, field, pbf_wire_type::fixed32)) value = message.get_float();
  return value;
}

/// Every value of a string, bytes or message field.
std::vector<std::string_view> repeated_field(pbf_reader message, int field) {
  std::vector<std::string_view> values;
  while (seek_field(message, field, pbf_wire_type::length_delimited)) {
    const protozero::data_view value = message.get_view();
    values.emplace_back(value.data(), value.size());
  }
  return values;
}

/// A string, bytes or message field; empty if absent.
std::string_view bytes_field(const pbf_reader& message, int field) {
  const std::vector<std::string_view> values = repeated_field(message, field);
  return values.empty() ? "" : values.back();
}

pbf_reader as_message(std::string_view bytes) { return {bytes.data(), bytes.size()}; }

void read_proto_pieces(const pbf_reader& model, TokenizerDefinition& definition) {
  const std::vector<std::string_view> pieces = repeated_field(model, model_field::kPieces);
  if (pieces.empty()) fail("expected a SentencePiece model, found no pieces");
  Vocabulary& vocabulary = definition.vocabulary;
  vocabulary.reserve(pieces.size());
  for (const std::string_view bytes : pieces) {
    const pbf_reader piece = as_message(bytes);
    const std::string spelling(bytes_field(piece, piece_field::kSpelling));
    const float score = float_field(piece, piece_field::kScore);
    if (std::isnan(score)) fail("the score of piece {} is not a number", vocabulary.size());
    const TokenKind kind = token_kind_from(integer_field(piece, piece_field::kType, 1));
    const Token token = vocabulary.set(vocabulary.size(), {spelling, score, kind});

    if (is_special(kind)) definition.make_control(token);
    if (kind == TokenKind::user_defined) {
      definition.added_tokens[token] = {.token = token, .spelling = spelling, .normalized = true};
    }
  }
}

void read_proto_trainer(const pbf_reader& trainer, TokenizerDefinition& definition) {
  if (integer_field(trainer, trainer_field::kWhitespaceAsSuffix, 0) != 0) {
    fail("treat_whitespace_as_suffix is not supported");
  }
  const Vocabulary& vocabulary = definition.vocabulary;
  Fallback fallback{.bytes = integer_field(trainer, trainer_field::kByteFallback, 0) != 0};
  for (Token token = 0; token < vocabulary.size() && !fallback.unknown; ++token) {
    if (vocabulary[token].kind == TokenKind::unknown) fallback.unknown = token;
  }
  if (!fallback.unknown) fail("expected a piece for unknown text, found none");

  const int64_t type = integer_field(trainer, trainer_field::kModelType, kUnigramModelType);
  if (type == kUnigramModelType) {
    definition.model = std::make_unique<Unigram>(vocabulary, fallback, Unigram::Precision::f32);
  } else if (type == kBpeModelType) {
    definition.model = std::make_unique<ScoredBpe>(fallback);
  } else {
    fail("expected model type 1 (unigram) or 2 (BPE), found {}", type);
  }

  // A model with no BOS or no EOS stores -1.
  const int64_t bos = integer_field(trainer, trainer_field::kBosId, 1);
  const int64_t eos = integer_field(trainer, trainer_field::kEosId, 2);
  if (vocabulary.contains(bos)) definition.bos = static_cast<Token>(bos);
  if (vocabulary.contains(eos)) definition.eos = static_cast<Token>(eos);
  definition.decoding.byte_tokens = fallback.bytes;
}

void read_proto_normalizer(const pbf_reader& normalizer, SpacePrefix space_prefix,
                           TokenizerDefinition& definition) {
  std::vector<Normalizer>& steps = definition.normalizers;
  const std::string_view rules = bytes_field(normalizer, normalizer_field::kCharacterMap);
  if (!rules.empty()) steps.push_back(character_map_normalizer(rules));
  if (integer_field(normalizer, normalizer_field::kRemoveExtraWhitespaces, 1) != 0) {
    steps.push_back(replace_normalizer(Pattern::regex(" +"), " "));
    // A marker that the text itself spells is trimmed from the end like a space.
    steps.push_back(replace_normalizer(Pattern::regex(R"(\A |(?<![ ▁])[ ▁]++\z)"), ""));
  }

  if (integer_field(normalizer, normalizer_field::kEscapeWhitespaces, 1) == 0) {
    fail("escape_whitespaces = false is not supported");
  }
  steps.push_back(space_marker_normalizer());
  definition.decoding.space_marker = kSpaceMarker;

  if (integer_field(normalizer, normalizer_field::kAddDummyPrefix, 1) == 0) return;
  const std::string marker(kSpaceMarker);
  if (space_prefix == SpacePrefix::every_segment) steps.push_back(prepend_normalizer(marker));
  if (space_prefix == SpacePrefix::first_segment) {
    definition.pre_tokenizers.push_back(prefix_step(marker, true));
  }
  definition.decoding.strips_leading_space = space_prefix != SpacePrefix::none;
}

TokenizerDefinition read_proto_model(const pbf_reader& model, SpacePrefix space_prefix) {
  TokenizerDefinition definition;
  read_proto_pieces(model, definition);

  // The normalizer comes after the pieces, so a file cut between two pieces is caught here.
  if (repeated_field(model, model_field::kNormalizer).empty())
    fail("the normalizer_spec is missing");
  const pbf_reader denormalizer = as_message(bytes_field(model, model_field::kDenormalizer));
  if (!bytes_field(denormalizer, normalizer_field::kCharacterMap).empty()) {
    fail("denormalization rules are not supported");
  }
  read_proto_trainer(as_message(bytes_field(model, model_field::kTrainer)), definition);
  read_proto_normalizer(as_message(bytes_field(model, model_field::kNormalizer)), space_prefix,
                        definition);
  return definition;
}

}  // namespace

TokenizerDefinition read_sentencepiece(const std::filesystem::path& path,
                                       SpacePrefix space_prefix) {
  const FileBytes file = FileBytes::map(path);
  return with_context(path.string(), [&] {
    reject_placeholder(file.text());
    try {
      return read_proto_model(as_message(file.text()), space_prefix);
    } catch (const protozero::exception& error) {
      fail("invalid protobuf: {}", error.what());
    }
  });
}

}  // namespace bitlens
