#include "model/binding.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "checkpoint/containers/shapes.h"
#include "encodings/dense.h"
#include "model/tensor_pool.h"

namespace bitlens {
namespace {

class Binder {
 public:
  Binder(const TensorRules& rules, const Checkpoint& checkpoint)
      : pool_(rules, checkpoint),
        is_gguf_(checkpoint.naming == Checkpoint::Naming::gguf),
        has_conv1d_order_(checkpoint.has_conv1d_order) {}

  SmallModule bind(const NormSpec& norm) {
    SmallModule module;
    std::vector<int64_t> shape = {norm.width};
    if (is_gguf_ && norm.groups > 1) shape = {norm.groups, norm.width / norm.groups};
    if (norm.has_gain) module.weight = pool_.take(norm.name, ".weight", shape)->decode();
    for (float& gain : module.weight) {
      if (norm.adds_one && !is_gguf_) gain += 1;
      gain *= norm.gain_factor;
    }
    if (norm.has_bias) module.bias = pool_.take(norm.name, ".bias", {norm.width})->decode();
    return module;
  }

  SmallModule bind(const ArraySpec& array) {
    if (is_gguf_ && array.gguf_may_omit && pool_.find(array.name, ".weight") == nullptr) {
      return {std::vector(array.channels * array.depth, 1.0F)};
    }
    const int64_t channels = std::max(array.channels, array.fused_channels);
    const auto own_part = [&](std::string_view suffix, int64_t depth) {
      const std::vector<float> all = pool_.take(array.name, suffix, {channels, depth})->decode();
      const auto first = all.begin() + array.first_channel * depth;
      return std::vector<float>(first, first + array.channels * depth);
    };
    const std::vector<float> stored = own_part(".weight", array.depth);
    SmallModule module{stored};
    for (int64_t i = 0; i < std::ssize(stored); ++i) {
      const float value = array.is_log_decay && !is_gguf_ ? -std::exp(stored[i]) : stored[i];
      module.weight[i % array.depth * array.channels + i / array.depth] = value;
    }
    if (array.has_bias) module.bias = own_part(".bias", 1);
    return module;
  }

  StoredModule bind(const LinearSpec& linear) {
    const int64_t rows = linear.fused_rows > 0 ? linear.fused_rows : linear.rows;
    StoredModule whole{take_matrix(linear, rows)};
    if (linear.has_bias) whole.bias = pool_.take(linear.name, ".bias", {rows})->decode();
    if (linear.fused_rows == 0) return whole;

    const std::vector<int64_t> order = rows_of_plane(linear, is_gguf_);
    StoredModule plane{select_rows(whole.weight, order)};
    if (linear.has_bias) {
      for (const int64_t row : order) plane.bias.push_back(whole.bias[row]);
    }
    return plane;
  }

  /// Such as "layer 3, q Q4_0 (4 bits, group 32), k ..., v ...".
  std::string describe(const ProjectionSpec& projection) const {
    if (!projection.layer) return std::string(projection.planes.front().role);
    std::string text = fmt::format("layer {}", *projection.layer);
    if (projection.planes.size() == 1) return text;
    for (const RoleSpec& plane : projection.planes) {
      const StoredTensor* tensor = pool_.find(plane.linear->name, ".weight");
      text += fmt::format(", {} ", plane.role);
      if (tensor == nullptr) {
        text += "absent";
      } else {
        text += tensor->matrix ? describe_encoding(*tensor->matrix) : tensor->encoding;
      }
    }
    return text;
  }

  void check_all_taken() const { pool_.check_all_taken(); }

 private:
  StoredMatrixPtr take_matrix(const LinearSpec& linear, int64_t rows) {
    const StoredTensor* tensor = pool_.find(linear.name, ".weight");
    // Quantizers transpose a Conv1D first, so only an unquantized one can still be [in, out].
    if (linear.is_conv1d && has_conv1d_order_ && tensor != nullptr && tensor->matrix &&
        !tensor->matrix->is_quantized()) {
      return transpose_dense(*take_exactly(linear.name, linear.columns, rows));
    }
    if (linear.is_kernel && tensor != nullptr && tensor->matrix && tensor->shape.size() > 2 &&
        tensor->shape[0] == rows && element_count(tensor->shape) == rows * linear.columns)
      return reshape_dense(*pool_.take(linear.name, ".weight", tensor->shape), linear.columns);
    if (linear.stacked > 1 && tensor != nullptr && tensor->shape.size() == 3)
      return pool_.take(linear.name, ".weight",
                        {linear.stacked, rows / linear.stacked, linear.columns});
    return take_exactly(linear.name, rows, linear.columns);
  }

  StoredMatrixPtr take_exactly(const ModuleName& name, int64_t rows, int64_t columns) {
    StoredMatrixPtr matrix = pool_.take(name, ".weight", {rows, columns});
    if (matrix->rows() != rows || matrix->columns() != columns) {
      fail("tensor {}: expected [{}, {}], found [{}, {}]", pool_.find(name, ".weight")->name, rows,
           columns, matrix->rows(), matrix->columns());
    }
    return matrix;
  }

  TensorPool pool_;
  bool is_gguf_;
  bool has_conv1d_order_;
};

StoredWeights bind_inventory(const Inventory& inventory, const TensorRules& rules,
                             const Checkpoint& checkpoint, bool takes_all) {
  return with_context(checkpoint.path, [&] {
    Binder binder(rules, checkpoint);
    StoredWeights weights;
    for (const ProjectionSpec& projection : inventory.projections) {
      with_context(binder.describe(projection), [&] {
        for (const RoleSpec& plane : projection.planes) {
          weights.linears[plane.linear] = binder.bind(*plane.linear);
        }
      });
    }
    for (const NormSpec* norm : inventory.norms) weights.norms[norm] = binder.bind(*norm);
    for (const ArraySpec* array : inventory.arrays) weights.arrays[array] = binder.bind(*array);
    if (takes_all) binder.check_all_taken();
    return weights;
  });
}

}  // namespace

std::vector<int64_t> rows_of_plane(const LinearSpec& linear, bool is_gguf) {
  const int64_t turns = is_gguf && !linear.gguf_keeps_turns ? 1 : linear.fused_heads;
  const int64_t run = linear.rows / turns;
  std::vector<int64_t> rows(linear.rows);
  for (int64_t row = 0; row < linear.rows; ++row) {
    rows[row] = (row / run * linear.fused_rows + linear.first_row) / turns + row % run;
  }
  return rows;
}

StoredWeights bind_weights(const ModelSpec& spec, const Checkpoint& checkpoint) {
  TensorRules rules = spec;
  // Some writers store a tied head a second time.
  if (!spec.head) rules.ignored_prefixes.emplace_back("lm_head.");
  return bind_inventory(take_inventory(spec), rules, checkpoint, !spec.state_input);
}

StoredWeights bind_weights(const Inventory& inventory, const TensorRules& rules,
                           const Checkpoint& checkpoint) {
  return bind_inventory(inventory, rules, checkpoint, true);
}

bool has_draft_head(const ModelSpec& spec, const Checkpoint& checkpoint) {
  if (!spec.draft_head || !spec.draft_head->state_input) return false;
  const ModuleName& name = spec.draft_head->state_input->projection.name;
  const bool is_gguf = checkpoint.naming == Checkpoint::Naming::gguf;
  return checkpoint.tensors.contains((is_gguf ? name.gguf : name.transformers) + ".weight");
}

DType inferred_dtype(const ModelSpec& spec, const StoredWeights& weights) {
  const StoredMatrix& embedding = *weights.linears.at(&spec.embedding).weight;
  return embedding.is_quantized() ? DType::f32 : embedding.layout().dtype;
}

}  // namespace bitlens
