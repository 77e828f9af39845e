#include "checkpoint/containers/gguf_metadata.h"

#include <nlohmann/json.hpp>

#include "checkpoint/containers/gguf_file.h"

namespace bitlens {

JsonField read_gguf_metadata(const std::filesystem::path& path) {
  return JsonField(std::move(GgufFile::open(path).metadata));
}

bool is_written_by_ollama(const Json& metadata) {
  return metadata.contains("tokenizer.ggml.add_padding_token") ||
         metadata.contains("tokenizer.ggml.add_unknown_token");
}

}  // namespace bitlens
