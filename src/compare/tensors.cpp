#include <algorithm>
#include <set>

#include "base/log.h"
#include "compare/arrangements.h"
#include "compare/probe.h"
#include "compare/proposals.h"
#include "compare/stages.h"
#include "families/registry.h"
#include "model/module_index.h"
#include "recipes/recipes.h"

namespace bitlens {
namespace {

/// A checkpoint as it would be loaded, with no weight read yet.
struct BoundModel {
  explicit BoundModel(const ComparedModel& model)
      : checkpoint(open_checkpoint(model.path)),
        spec(describe_model(checkpoint)),
        weights(bind_weights(spec, checkpoint)) {
    // Formats that cannot be written, such as GPTQ, are nearest to MLX.
    if (checkpoint.naming == Checkpoint::Naming::gguf) scheme = Scheme::gguf;
    if (checkpoint.format == "bitsandbytes") scheme = Scheme::bitsandbytes;
    if (model.options.quantize.empty()) return;
    const Recipe recipe(model.options.quantize);
    recipe.apply(spec, weights);
    scheme = recipe.preset().scheme;
  }

  const StoredMatrixPtr& matrix(const LinearSpec* linear) const {
    return weights.linears.at(linear).weight;
  }

  /// So that the embedding and the head can be replaced apart.
  void untie_head() {
    if (spec.head) return;
    spec.head = spec.embedding;
    weights.linears[&*spec.head] = weights.linears.at(&spec.embedding);
  }

  Checkpoint checkpoint;
  ModelSpec spec;
  StoredWeights weights;
  Scheme scheme = Scheme::mlx;
};

/// Drops, with a warning, the tensors that cannot take the place of the reference's.
void drop_rearranged(const Arrangements& arrangements, std::vector<MatrixGroup>& groups) {
  const auto differs = [&](const MatrixGroup& group) {
    return std::ranges::any_of(
        group.parts, [&](const RoleSpec& part) { return arrangements.differs(part.linear); });
  };
  const auto first = std::ranges::find_if(groups, differs);
  if (first == groups.end()) return;
  log(LogLevel::warning,
      "tensors that the two checkpoints arrange differently are not probed: {} in all, from {} on",
      std::ranges::count_if(groups, differs), first->name);
  std::erase_if(groups, differs);
}

}  // namespace

void probe_tensors(const ComparedModel& reference, const ComparedModel& other,
                   std::span<const Window> sample, std::optional<uint64_t> budget,
                   const StageProgress& progress, Comparison& result) {
  const BoundModel changed(other);
  std::vector<MatrixGroup> groups = group_matrices(changed.spec);
  std::erase_if(groups, [&](const MatrixGroup& group) {
    return !changed.matrix(&group.first())->is_quantized();
  });
  if (groups.empty()) return;

  BoundModel base(reference);
  drop_rearranged(Arrangements(base.spec, changed.spec), groups);
  result.budget = budget.value_or(default_budget(base.spec));
  if (changed.spec.head) base.untie_head();
  const ModuleIndex base_modules(base.spec);
  const ModuleIndex changed_modules(changed.spec);
  std::map<const LinearSpec*, std::set<const LinearSpec*>> counterparts;
  for (const Module& module : changed_modules.all()) {
    if (module.linear != nullptr)
      counterparts[module.linear].insert(base_modules.find(module.info.name).linear);
  }

  Probe probe(base.checkpoint.path, base.spec, base.weights, reference.options, sample);
  std::vector<ProbedTensor> tensors;
  for (const MatrixGroup& group : groups) {
    const StoredMatrixPtr& first = changed.matrix(&group.first());
    ProbedTensor& tensor =
        tensors.emplace_back(ProbedTensor{{group.name, first->encoding()},
                                          first,
                                          base.matrix(*counterparts[&group.first()].begin())});
    Probe::Replacements replacements;
    for (const RoleSpec& part : group.parts) {
      tensor.measured.bytes += changed.matrix(part.linear)->bytes();
      for (const LinearSpec* linear : counterparts[part.linear])
        replacements.emplace_back(linear, changed.matrix(part.linear));
    }
    tensor.measured.divergence = probe.divergence_with(
        replacements, group.role == "head" ? base.spec.layer_count() : group.layer);
    result.tensors.push_back(tensor.measured);
    progress(std::ssize(tensors), std::ssize(groups));
  }
  std::ranges::stable_sort(result.tensors, std::greater(), &Comparison::Tensor::divergence);
  result.overrides = propose_overrides(tensors, changed.scheme, result.budget);
}

}  // namespace bitlens
