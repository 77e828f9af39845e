#include "checkpoint/gguf/gguf_checkpoint.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/containers/extents.h"
#include "checkpoint/containers/gguf_parts.h"
#include "checkpoint/containers/shapes.h"
#include "encodings/dense.h"
#include "encodings/ggml_types.h"

namespace bitlens {
namespace {

/// ComfyUI's converter reshapes a tensor to rows of whole blocks, and records what it was.
std::vector<int64_t> presented_shape(const GgufFile::Entry& entry, const Json& metadata) {
  const auto original = metadata.find("comfy.gguf.orig_shape." + entry.name);
  if (original == metadata.end()) return entry.shape;
  const auto is_size = [](const Json& size) { return size.is_number_integer(); };
  if (!original->is_array() || !std::all_of(original->begin(), original->end(), is_size)) {
    fail("its original shape is not a list of sizes");
  }
  auto shape = original->get<std::vector<int64_t>>();
  if (element_count(shape) != element_count(entry.shape)) {
    fail("it is stored as {}, which cannot be its original shape, {}", shape_text(entry.shape),
         shape_text(shape));
  }
  return shape;
}

const GgmlType& type_of_entry(const GgufFile& file, const GgufFile::Entry& entry) {
  if (file.ggjt_version) return find_legacy_ggml_type(entry.type, *file.ggjt_version);
  // No stack of experts is as old as the type that ggml gave this id.
  if (entry.type == ollama_mxfp4_type().id && entry.shape.size() == 3) return ollama_mxfp4_type();
  return find_ggml_type(entry.type);
}

StoredTensor read_gguf_tensor(const GgufFile& file, const GgufFile::Entry& entry,
                              const Json& metadata, const std::vector<float>& factors = {}) {
  const GgmlType& type = type_of_entry(file, entry);
  const int64_t elements = element_count(entry.shape);
  if (elements == 0) fail("its shape, {}, is empty", shape_text(entry.shape));
  const std::vector<int64_t> shape = presented_shape(entry, metadata);
  const int64_t columns = shape.empty() ? 1 : shape.back();
  const bool keeps_blocks =
      shape == entry.shape || entry.shape.empty() || columns % type.block_columns == 0;
  const int64_t stored_columns = keeps_blocks ? columns : entry.shape.back();
  const int64_t stored_rows = elements / stored_columns;

  const FileBytes bytes =
      file.bytes.slice(entry.offset, ggml_bytes(type, stored_rows, stored_columns), "its data");
  const StoredMatrixPtr matrix = ggml_matrix(type, bytes, stored_rows, stored_columns, factors);
  return StoredTensor::of(entry.stored_name, shape,
                          keeps_blocks ? matrix : reshape(matrix, columns));
}

void read_gguf_tensors(const GgufFile& part, const Json& metadata, StoredTensors& tensors) {
  std::vector<Extent> extents;
  for (const GgufFile::Entry& entry : part.tensors) {
    if (tensors.contains(entry.name)) fail("tensor {} appears twice", entry.name);
    StoredTensor tensor = with_context("tensor " + entry.stored_name,
                                       [&] { return read_gguf_tensor(part, entry, metadata); });
    extents.push_back({entry.stored_name, entry.offset, tensor.bytes});
    tensors[entry.name] = std::move(tensor);
  }
  for (const Extent& gap : gaps_between(std::move(extents), 0, part.bytes.size())) {
    // The format allows this, but it is also what a download resumed at the wrong place leaves.
    const bool follows_last = gap.start > 0 && gap.start + gap.size == part.bytes.size();
    if (follows_last && gap.size >= static_cast<uint64_t>(part.alignment)) {
      log(LogLevel::warning, "{}: {} bytes follow the last tensor; the file may be damaged",
          part.path, gap.size);
    }
  }
}

/// An NVFP4 matrix may have a ".scale" beside it, for the whole or for each expert, and an
/// ".input_scale" for engines that quantize activations to 4 bits.
void absorb_nvfp4_scales(const GgufFile& part, const Json& metadata, StoredTensors& tensors) {
  for (const GgufFile::Entry& entry : part.tensors) {
    const auto weight = tensors.find(entry.name);
    if (weight == tensors.end() || weight->second.encoding != "NVFP4" ||
        !entry.name.ends_with(".weight"))
      continue;
    const std::string module = entry.name.substr(0, entry.name.rfind('.'));
    tensors.erase(module + ".input_scale");
    if (const auto scale = tensors.extract(module + ".scale")) {
      weight->second = with_context("tensor " + entry.name, [&] {
        return read_gguf_tensor(part, entry, metadata, scale.mapped().matrix->decode());
      });
    }
  }
}

/// Version 2 is older than GGUF, and no other has followed. One would give the types new layouts.
void warn_of_later_quantization(const GgufFile& file) {
  const Json version = file.metadata.value("general.quantization_version", Json());
  if (!version.is_number() || version <= 2) return;
  log(LogLevel::warning, "{}: general.quantization_version is {}, and its weights are read as 2",
      file.path, version.dump());
}

/// Empty if the file has a language model's settings.
std::string why_not_a_model(const Json& metadata) {
  const Json type = metadata.value("general.type", Json());
  const Json architecture = metadata.value("general.architecture", Json());
  if (type == "adapter")
    return "it is a LoRA adapter; name its base model, and give this as --lora";
  if (type == "imatrix") return "it is an importance matrix";
  if (architecture == "clip") return "it is the vision or audio part (mmproj) of a model";
  if (!architecture.is_string()) return "general.architecture is missing";
  const std::string key = architecture.get<std::string>() + ".block_count";
  return metadata.contains(key) ? "" : key + " is missing";
}

}  // namespace

RawCheckpoint read_gguf_checkpoint(const std::filesystem::path& path) {
  std::vector<GgufFile> parts = open_gguf_parts(path);
  const Json& metadata = parts[0].metadata;
  RawCheckpoint checkpoint{
      .path = path.string(), .format = parts[0].format, .naming = Checkpoint::Naming::gguf};
  warn_of_later_quantization(parts[0]);
  for (const GgufFile& part : parts) {
    with_context(part.path, [&] { read_gguf_tensors(part, metadata, checkpoint.tensors); });
  }
  with_context(checkpoint.path, [&] {
    for (const GgufFile& part : parts) absorb_nvfp4_scales(part, metadata, checkpoint.tensors);
  });
  checkpoint.not_a_model = why_not_a_model(metadata);
  checkpoint.metadata = std::move(parts[0].metadata);
  return checkpoint;
}

}  // namespace bitlens
