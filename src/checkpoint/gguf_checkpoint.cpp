#include "checkpoint/gguf_checkpoint.h"

#include "base/error.h"
#include "checkpoint/containers/gguf_file.h"
#include "checkpoint/containers/shapes.h"
#include "checkpoint/gguf_config.h"
#include "encodings/dense.h"
#include "encodings/ggml_types.h"

namespace bitlens {
namespace {

StoredTensor read_gguf_tensor(const GgufFile& file, const GgufFile::Entry& entry) {
  const GgmlType& type = find_ggml_type(entry.type);
  const int64_t elements = element_count(entry.shape);
  if (elements == 0) fail("its shape, {}, is empty", shape_text(entry.shape));
  const int64_t columns = entry.shape.empty() ? 1 : entry.shape.back();
  if (columns % type.block_columns != 0) {
    fail("expected rows of whole {} blocks of {}, found rows of {}", type.name, type.block_columns,
         columns);
  }
  const size_t size = elements / type.block_columns * type.block_bytes;
  const FileBytes bytes = file.bytes.slice(entry.offset, size, "its data");
  return StoredTensor::of(entry.name, entry.shape,
                          ggml_matrix(type, bytes, elements / columns, columns));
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

void undo_conversion(Checkpoint& checkpoint) {
  if (checkpoint.config.text("model_type") != "llama") return;
  const int64_t heads = checkpoint.config.size("num_attention_heads");
  const int64_t kv_heads = checkpoint.config.size("num_key_value_heads", heads);
  for (auto& [name, tensor] : checkpoint.tensors) {
    if (name.find(".attn_q.") != std::string::npos) restore_rope_order(tensor, heads);
    if (name.find(".attn_k.") != std::string::npos) restore_rope_order(tensor, kv_heads);
  }
}

}  // namespace

Checkpoint open_gguf_checkpoint(const std::filesystem::path& path) {
  const GgufFile file = GgufFile::open(path);
  Checkpoint checkpoint{
      .path = path.string(), .format = "GGUF", .naming = Checkpoint::Naming::gguf};
  with_context(checkpoint.path, [&] {
    if (file.metadata.value("split.count", Json(0)) > 1) {
      fail("split GGUF files are not supported; merge the parts with llama-gguf-split");
    }
    for (const GgufFile::Entry& entry : file.tensors) {
      if (checkpoint.tensors.contains(entry.name)) fail("tensor {} appears twice", entry.name);
      checkpoint.tensors[entry.name] =
          with_context("tensor " + entry.name, [&] { return read_gguf_tensor(file, entry); });
    }
    checkpoint.config = translate_gguf_config(file.metadata, checkpoint);
    undo_conversion(checkpoint);
  });
  return checkpoint;
}

}  // namespace bitlens
