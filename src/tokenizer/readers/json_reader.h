#pragma once

#include <cstdint>
#include <filesystem>

#include "base/text/json_field.h"
#include "tokenizer/definition.h"

namespace bitlens {

/// Reads a tokenizer.json. Errors name the file.
TokenizerDefinition read_tokenizer_json(const std::filesystem::path& path);

/// Defines token `id` from an object with "content", "special", "lstrip" and so on.
AddedToken& read_added_token(int64_t id, const JsonField& entry, TokenizerDefinition& definition);

}  // namespace bitlens
