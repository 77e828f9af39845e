#include "model/binding.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/error.h"
#include "checkpoint/containers/shapes.h"
#include "encodings/dense.h"

namespace bitlens {
namespace {

class Binder {
 public:
  explicit Binder(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  StoredModule bind(const NormSpec& norm) {
    StoredModule module{take(norm.name, ".weight", {norm.width})};
    if (norm.has_bias) module.bias = take(norm.name, ".bias", {norm.width})->decode();
    return module;
  }

  StoredModule bind(const LinearSpec& linear) {
    const int64_t rows = linear.fused_rows > 0 ? linear.fused_rows : linear.rows;
    const StoredTensor* tensor = find(linear.name, ".weight");
    // Quantizers transpose a Conv1D first, so only an unquantized one can still be [in, out].
    const bool is_transposed = linear.is_conv1d && checkpoint_.has_conv1d_order &&
                               tensor != nullptr && tensor->matrix &&
                               !tensor->matrix->is_quantized();
    StoredModule module;
    module.weight = is_transposed
                        ? transpose_dense(*take(linear.name, ".weight", {linear.columns, rows}))
                        : take(linear.name, ".weight", {rows, linear.columns});
    if (linear.fused_rows > 0) {
      std::vector<int64_t> order(linear.rows);
      std::iota(order.begin(), order.end(), linear.first_row);
      module.weight = select_rows(module.weight, std::move(order));
    }
    if (linear.has_bias) {
      const std::vector<float> bias = take(linear.name, ".bias", {rows})->decode();
      module.bias.assign(&bias[linear.first_row], &bias[linear.first_row] + linear.rows);
    }
    return module;
  }

  /// Such as "layer 3 (q: Q4_0 (4 bits, group 32), k: ..., v: ...)".
  std::string describe(const ProjectionSpec& projection) const {
    if (!projection.layer) return std::string(projection.planes.front().role);
    std::string text = fmt::format("layer {}", *projection.layer);
    if (projection.planes.size() == 1) return text;
    for (const RoleSpec& plane : projection.planes) {
      const StoredTensor* tensor = find(plane.linear->name, ".weight");
      text += fmt::format(", {} ", plane.role);
      if (tensor == nullptr) {
        text += "absent";
      } else {
        text += tensor->matrix ? describe_encoding(*tensor->matrix) : tensor->encoding;
      }
    }
    return text;
  }

  void check_all_used(const ModelSpec& spec) const {
    for (const auto& entry : checkpoint_.tensors) {
      const std::string& name = entry.first;
      const auto ends_name = [&](const std::string& ending) { return name.ends_with(ending); };
      // Some writers store a tied head a second time.
      const bool repeats_embedding = !spec.head && name.starts_with("lm_head.");
      if (used_.contains(&entry.second) || repeats_embedding ||
          std::ranges::any_of(spec.ignored_tensors, ends_name)) {
        continue;
      }
      fail("tensor {} {} is not part of a {} model with these settings", entry.second.name,
           shape_text(entry.second.shape), spec.family);
    }
  }

 private:
  std::string full_name(const ModuleName& name, const char* suffix) const {
    return (checkpoint_.naming == Checkpoint::Naming::gguf ? name.gguf : name.transformers) +
           suffix;
  }

  const StoredTensor* find(const ModuleName& name, const char* suffix) const {
    const auto found = checkpoint_.tensors.find(full_name(name, suffix));
    return found != checkpoint_.tensors.end() ? &found->second : nullptr;
  }

  StoredMatrixPtr take(const ModuleName& name, const char* suffix,
                       const std::vector<int64_t>& shape) {
    const StoredTensor* tensor = find(name, suffix);
    if (tensor == nullptr) {
      fail("tensor {} is missing; expected {}", full_name(name, suffix), shape_text(shape));
    }
    if (!tensor->matrix) fail("tensor {}: {}", tensor->name, tensor->problem);
    if (tensor->shape != shape) {
      fail("tensor {}: expected {}, found {}", tensor->name, shape_text(shape),
           shape_text(tensor->shape));
    }
    used_.insert(tensor);
    return tensor->matrix;
  }

  const Checkpoint& checkpoint_;
  std::set<const StoredTensor*> used_;
};

}  // namespace

StoredWeights bind_weights(const ModelSpec& spec, const Checkpoint& checkpoint) {
  return with_context(checkpoint.path, [&] {
    Binder binder(checkpoint);
    StoredWeights weights;
    for (const ProjectionSpec& projection : list_projections(spec)) {
      with_context(binder.describe(projection), [&] {
        for (const RoleSpec& plane : projection.planes) {
          weights.linears[plane.linear] = binder.bind(*plane.linear);
        }
      });
    }
    for (const NormSpec* norm : list_norms(spec)) weights.norms[norm] = binder.bind(*norm);
    binder.check_all_used(spec);
    return weights;
  });
}

DType inferred_dtype(const ModelSpec& spec, const StoredWeights& weights) {
  const StoredMatrix& embedding = *weights.linears.at(&spec.embedding).weight;
  return embedding.is_quantized() ? DType::f32 : embedding.layout().dtype;
}

}  // namespace bitlens
