#include <fmt/ranges.h>

#include "bitlens/inspect.h"
#include "checkpoint/containers/gguf_parts.h"
#include "checkpoint/containers/safetensors_file.h"

namespace bitlens {
namespace {

using LabelledBytes = std::vector<std::pair<std::string, FileBytes>>;

/// Each part of a GGUF model, or each tensor of a safetensors one, whichever shard holds it.
LabelledBytes labelled_weights(const std::filesystem::path& model) {
  LabelledBytes weights;
  const std::filesystem::path located = locate_checkpoint(model);
  if (!std::filesystem::is_directory(located)) {
    for (const GgufFile& part : open_gguf_parts(located)) weights.emplace_back("GGUF", part.bytes);
    return weights;
  }
  const bool is_one_file = model.extension() == ".safetensors" && model != located &&
                           model.filename().string().find("-of-") == std::string::npos;
  for (const auto& [name, tensor] :
       is_one_file ? read_safetensors_file(model) : read_safetensors_folder(located))
    weights.emplace_back(fmt::format("{} {} {}", name, tensor.dtype, tensor.shape), tensor.bytes);
  return weights;
}

}  // namespace

void read_stored_weights(const std::filesystem::path& model,
                         const std::function<void(std::string_view)>& read) {
  constexpr size_t kChunkBytes = 16 << 20;
  for (const auto& [label, bytes] : labelled_weights(model)) {
    read(label);
    for (size_t start = 0; start < bytes.size(); start += kChunkBytes) {
      const FileBytes chunk =
          bytes.slice(start, std::min(kChunkBytes, bytes.size() - start), label);
      read(chunk.text());
      chunk.evict();
    }
  }
}

}  // namespace bitlens
