#pragma once

#include "base/text/json_field.h"
#include "tokenizer/definition.h"

// The stages around the model in a tokenizer.json. Each reader accepts an absent stage, and throws
// for one that it does not know.

namespace bitlens {

/// Appends the steps of a "normalizer".
void read_normalizer(const JsonField& stage, TokenizerDefinition& definition);

/// Appends the steps of a "pre_tokenizer".
void read_pre_tokenizer(const JsonField& stage, TokenizerDefinition& definition);

/// Reads the tokens that a "post_processor" puts around a single text.
void read_post_processor(const JsonField& stage, TokenizerDefinition& definition);

/// Reads a "decoder".
void read_decoder(const JsonField& stage, Decoding& decoding);

/// Reads an id that must be in `vocabulary`.
Token read_token_id(const JsonField& field, const Vocabulary& vocabulary);

/// The bytes that a string of base64 stands for.
std::string read_base64(const JsonField& field);

}  // namespace bitlens
