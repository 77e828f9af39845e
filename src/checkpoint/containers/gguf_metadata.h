#pragma once

#include <filesystem>

#include "base/text/json_field.h"

namespace bitlens {

/// The metadata of a GGUF or older GGML file, as one object with keys such as
/// "tokenizer.ggml.model". Its strings need not be valid UTF-8. Errors name the file.
JsonField read_gguf_metadata(const std::filesystem::path& path);

/// Whether metadata has keys that only Ollama's converter writes.
bool is_written_by_ollama(const Json& metadata);

}  // namespace bitlens
