// The bytes of a checkpoint's weights, from which Python takes a model's fingerprint.

#include <fmt/ranges.h>

#include "bindings.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/containers/gguf_parts.h"
#include "checkpoint/containers/safetensors_file.h"

namespace bitlens::python {
namespace {

using LabelledBytes = std::vector<std::pair<std::string, FileBytes>>;

/// Each part of a GGUF model, or each tensor of a safetensors one, whichever shard holds it.
LabelledBytes stored_weights(const std::filesystem::path& model) {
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

/// Calls `read` with each label, and then with its bytes, of which few are resident at a time.
void read_stored_weights(const std::filesystem::path& model, const nb::callable& read) {
  constexpr size_t kChunkBytes = 16 << 20;
  LabelledBytes weights;
  {
    const nb::gil_scoped_release released;
    weights = stored_weights(model);
  }
  for (const auto& [label, bytes] : weights) {
    read(nb::bytes(label.data(), label.size()));
    for (size_t start = 0; start < bytes.size(); start += kChunkBytes) {
      const FileBytes chunk =
          bytes.slice(start, std::min(kChunkBytes, bytes.size() - start), label);
      read(nb::steal(PyMemoryView_FromMemory(const_cast<char*>(chunk.text().data()),
                                             std::ssize(chunk), PyBUF_READ)));
      chunk.evict();
    }
  }
}

}  // namespace

void bind_stored_bytes(nb::module_& module) {
  module.def("locate_checkpoint", locate_checkpoint);
  module.def("read_stored_weights", read_stored_weights);
}

}  // namespace bitlens::python
