#include "checkpoint/gguf_checkpoint.h"

#include <algorithm>

#include "base/error.h"
#include "checkpoint/containers/gguf_parts.h"
#include "checkpoint/containers/shapes.h"
#include "checkpoint/gguf_config.h"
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

StoredTensor read_gguf_tensor(const GgufFile& file, const GgufFile::Entry& entry,
                              const Json& metadata, const std::vector<float>& factors = {}) {
  const GgmlType& type = file.ggjt_version ? find_legacy_ggml_type(entry.type, *file.ggjt_version)
                                           : find_ggml_type(entry.type);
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
  for (const GgufFile::Entry& entry : part.tensors) {
    if (tensors.contains(entry.name)) fail("tensor {} appears twice", entry.name);
    tensors[entry.name] = with_context("tensor " + entry.stored_name,
                                       [&] { return read_gguf_tensor(part, entry, metadata); });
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

/// The converter reorders each head of a llama's Q and K so that RoPE pairs are neighbours: row
/// j + t·width/2 moves to 2j + t. Moving them back gives every format the same activations.
void restore_rope_order(StoredTensor& tensor, int64_t heads) {
  if (tensor.shape.size() == 1 && !tensor.matrix->is_quantized()) {
    tensor.matrix = transpose_dense(*tensor.matrix);  // A bias: make its elements rows.
  }
  const int64_t rows = tensor.matrix->rows();
  if (rows % (2 * heads) != 0) {
    fail("tensor {}: its {} rows do not make {} heads of even width", tensor.name, rows, heads);
  }
  const int64_t width = rows / heads;
  std::vector<int64_t> order(rows);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t within = row % width;
    order[row] = row - within + 2 * (within % (width / 2)) + within / (width / 2);
  }
  tensor.matrix = select_rows(tensor.matrix, std::move(order));
}

/// The converter can fuse q, k and v of families that have them apart.
void separate_qkv(StoredTensors& tensors) {
  for (int64_t layer = 0;; ++layer) {
    const auto name = [&](std::string_view module, std::string_view part) {
      return fmt::format("blk.{}.attn_{}.{}", layer, module, part);
    };
    if (!tensors.contains(name("norm", "weight"))) return;
    const auto output = tensors.find(name("output", "weight"));
    for (const std::string_view part : {"weight", "bias"}) {
      const auto fused =
          output != tensors.end() ? tensors.extract(name("qkv", part)) : StoredTensors::node_type();
      if (!fused) continue;
      const StoredTensor& whole = fused.mapped();
      const bool is_vector = whole.shape.size() == 1 && !whole.matrix->is_quantized();
      const StoredMatrixPtr rows = is_vector ? transpose_dense(*whole.matrix) : whole.matrix;
      const int64_t queries = output->second.matrix->columns();
      const int64_t keys = (rows->rows() - queries) / 2;
      if (keys < 1 || queries + 2 * keys != rows->rows()) {
        fail("tensor {}: {} rows cannot be {} of q and as many of k as of v", whole.name,
             rows->rows(), queries);
      }
      for (const auto& [role, first, count] :
           {std::tuple("q", int64_t{0}, queries), std::tuple("k", queries, keys),
            std::tuple("v", queries + keys, keys)}) {
        if (!tensors.emplace(name(role, part), whole.with_matrix(slice_rows(rows, first, count)))
                 .second)
          fail("{} is stored twice", name(role, part));
      }
    }
  }
}

void undo_conversion(Checkpoint& checkpoint) {
  const int64_t heads = checkpoint.config.size("num_attention_heads");
  const int64_t kv_heads = checkpoint.config.size("num_key_value_heads", heads);
  for (auto& [name, tensor] : checkpoint.tensors) {
    if (name.find(".attn_q.") != std::string::npos) restore_rope_order(tensor, heads);
    if (name.find(".attn_k.") != std::string::npos) restore_rope_order(tensor, kv_heads);
  }
}

}  // namespace

Checkpoint open_gguf_checkpoint(const std::filesystem::path& path) {
  const std::vector<GgufFile> parts = open_gguf_parts(path);
  const Json& metadata = parts[0].metadata;
  Checkpoint checkpoint{
      .path = path.string(), .format = parts[0].format, .naming = Checkpoint::Naming::gguf};
  for (const GgufFile& part : parts) {
    with_context(part.path, [&] { read_gguf_tensors(part, metadata, checkpoint.tensors); });
  }
  with_context(checkpoint.path, [&] {
    for (const GgufFile& part : parts) absorb_nvfp4_scales(part, metadata, checkpoint.tensors);
    const Json architecture = metadata.value("general.architecture", Json());
    if (!architecture.is_string()) {
      checkpoint.not_a_model = "general.architecture is missing";
    } else if (const std::string key = architecture.get<std::string>() + ".block_count";
               !metadata.contains(key)) {
      checkpoint.not_a_model = key + " is missing";
    } else {
      const bool is_fused_by_design =
          architecture == "gpt2" || architecture == "gptneox" || architecture == "phi3";
      if (!is_fused_by_design) separate_qkv(checkpoint.tensors);
      checkpoint.config = translate_gguf_config(metadata, checkpoint.tensors);
      if (architecture == "llama") undo_conversion(checkpoint);
    }
  });
  return checkpoint;
}

}  // namespace bitlens
