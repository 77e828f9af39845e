#pragma once

#include "model/spec.h"
#include "quantize/gguf/gguf_header.h"

namespace bitlens {

/// Sets the keys for the tokenizer and the chat templates of a model folder. Returns false, with a
/// warning, if it has no tokenizer. Throws for one that GGUF has no way to describe.
bool describe_vocabulary(const std::filesystem::path& folder, const ModelSpec& spec,
                         GgufHeader& header);

/// Warns if the two tokenizers differ on a sample of text.
void compare_vocabularies(const std::filesystem::path& folder, const std::filesystem::path& gguf);

}  // namespace bitlens
