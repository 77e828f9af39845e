#include "families/gguf/attention_rows.h"

#include <tuple>

#include "base/error.h"
#include "encodings/dense.h"

namespace bitlens {
namespace {

/// A row for each output, of a matrix or of its bias.
StoredMatrixPtr output_rows(const StoredTensor& tensor) {
  const bool is_bias = tensor.shape.size() == 1 && !tensor.matrix->is_quantized();
  return is_bias ? transpose_dense(*tensor.matrix) : tensor.matrix;
}

std::string attention_name(int64_t layer, std::string_view module, std::string_view part) {
  return fmt::format("blk.{}.attn_{}.{}", layer, module, part);
}

/// `part` is "weight" or "bias".
void separate_planes(int64_t layer, std::string_view part, int64_t queries,
                     StoredTensors& tensors) {
  const auto fused = tensors.extract(attention_name(layer, "qkv", part));
  if (!fused) return;
  const StoredTensor& whole = fused.mapped();
  const StoredMatrixPtr rows = output_rows(whole);
  const int64_t keys = (rows->rows() - queries) / 2;
  if (keys < 1 || queries + 2 * keys != rows->rows()) {
    fail("tensor {}: {} rows cannot be {} of q and as many of k as of v", whole.name, rows->rows(),
         queries);
  }
  for (const auto& [role, first, count] :
       {std::tuple("q", int64_t{0}, queries), std::tuple("k", queries, keys),
        std::tuple("v", queries + keys, keys)}) {
    const std::string name = attention_name(layer, role, part);
    if (!tensors.emplace(name, whole.with_matrix(slice_rows(rows, first, count))).second)
      fail("{} is stored twice", name);
  }
}

/// Where the permutation puts each of transformers' rows.
std::vector<int64_t> permuted_places(int64_t rows, int64_t head_width) {
  const int64_t pairs = head_width / 2;
  std::vector<int64_t> places(rows);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t within = row % head_width;
    places[row] = row - within + 2 * (within % pairs) + within / pairs;
  }
  return places;
}

void unpermute_heads(StoredTensor& tensor, int64_t heads) {
  const StoredMatrixPtr matrix = output_rows(tensor);
  const int64_t rows = matrix->rows();
  if (rows % (2 * heads) != 0)
    fail("tensor {}: its {} rows do not make {} heads of even width", tensor.name, rows, heads);
  tensor.matrix = select_rows(matrix, permuted_places(rows, rows / heads));
}

}  // namespace

void separate_qkv(StoredTensors& tensors) {
  for (int64_t layer = 0; tensors.contains(attention_name(layer, "norm", "weight")); ++layer) {
    const auto output = tensors.find(attention_name(layer, "output", "weight"));
    if (output == tensors.end()) continue;
    for (const std::string_view part : {"weight", "bias"})
      separate_planes(layer, part, output->second.matrix->columns(), tensors);
  }
}

std::vector<int64_t> permuted_qk_rows(int64_t rows, int64_t head_width) {
  const std::vector<int64_t> places = permuted_places(rows, head_width);
  std::vector<int64_t> sources(rows);
  for (int64_t row = 0; row < rows; ++row) sources[places[row]] = row;
  return sources;
}

void unpermute_qk(const Config& config, StoredTensors& tensors) {
  for (auto& [name, tensor] : tensors) {
    const bool is_q = name.find(".attn_q.") != std::string::npos;
    if (!is_q && name.find(".attn_k.") == std::string::npos) continue;
    const Config layer = config.for_layer(std::strtoll(&name[name.find('.') + 1], nullptr, 10));
    const int64_t heads = layer.size("num_attention_heads");
    unpermute_heads(tensor, is_q ? heads : layer.size("num_key_value_heads", heads));
  }
}

}  // namespace bitlens
