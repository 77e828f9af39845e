#include "engine/adapters/adapters.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "forward/blocks/delta_net.h"
#include "forward/blocks/latent_attention.h"

namespace bitlens {
namespace {

/// The matrices that do not go through an ordinary projection in transformers' order.
std::set<const LinearSpec*> unadaptable_matrices(const LoadedModel& model) {
  std::set<const LinearSpec*> found;
  for (const ProjectionSpec& projection : model.inventory().projections) {
    for (const RoleSpec& plane : projection.planes) {
      const bool is_table = projection.share == 0;
      if (is_table || plane.role.starts_with("expert_")) found.insert(plane.linear);
    }
  }
  for (const LayerSpec& layer : model.spec.stack.layers) {
    if (const auto* latent = layer.find<LatentAttentionBlock>())
      found.insert({&latent->k_up, &latent->v_up});
    if (const auto* delta = layer.find<DeltaNetBlock>(); delta != nullptr && delta->is_tiled) {
      found.insert({&delta->q_in, &delta->k_in, &delta->v_in, &delta->gate_in, &delta->strength_in,
                    &delta->decay_in, &delta->out});
    }
  }
  return found;
}

}  // namespace

std::map<std::string, BoundTarget> bind_targets(const LoadedModel& model) {
  const std::set<const LinearSpec*> unadaptable = unadaptable_matrices(model);
  std::map<std::string, BoundTarget> targets;
  for (const Module& module : model.inventory().modules) {
    const LinearSpec* linear = module.linear;
    const bool is_head = module.info.name == "unembed";  // A tied one is a table too.
    if (linear == nullptr || (!is_head && unadaptable.contains(linear))) continue;
    const ModuleName name = is_head ? ModuleName{"lm_head", "output"} : linear->name;
    BoundTarget& target = targets[name.transformers];
    target.name = name.transformers;
    target.rows = std::max(linear->rows, linear->fused_rows);
    target.columns = linear->columns;
    target.modules[module.info.name] =
        linear->fused_rows > 0 ? rows_of_plane(*linear, false) : std::vector<int64_t>();
    if (module.info.name.find(".delta.") == std::string::npos) target.gguf_name = name.gguf;
    if (std::ranges::count(target.planes, linear) == 0) target.planes.push_back(linear);
  }
  return targets;
}

void check_update(const LowRankUpdate& update, const AdapterTarget& target) {
  const int64_t rank = update.rank;
  if (rank < 1 || rank > std::ssize(update.down))
    fail("{}: expected a rank of 1 or more, found {}", target.name, rank);
  if (std::ssize(update.down) != rank * target.columns ||
      std::ssize(update.up) != rank * target.rows) {
    fail("{} is [{}, {}], but the adapter is for one of [{}, {}]; is it for another base model?",
         target.name, target.rows, target.columns, std::ssize(update.up) / rank,
         std::ssize(update.down) / rank);
  }
  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (!is_finite(update.scale) || !std::ranges::all_of(update.down, is_finite) ||
      !std::ranges::all_of(update.up, is_finite))
    fail("{}: the adapter holds a value that is not finite", target.name);
}

std::shared_ptr<const ResidentAdapter> make_resident(const LoadedModel& model,
                                                     const AdapterWeights& weights) {
  const std::map<std::string, BoundTarget> targets = bind_targets(model);
  const std::lock_guard lock(model.backend_mutex);
  auto adapter = std::make_shared<ResidentAdapter>();
  adapter->backend = model.backend;
  for (const auto& [name, update] : weights) {
    const auto target = targets.find(name);
    if (target == targets.end()) fail("an adapter cannot update {} in this model", name);
    check_update(update, target->second);
    for (const LinearSpec* plane : target->second.planes) {
      std::vector<float> up;
      for (const int64_t row : rows_of_plane(*plane, false)) {
        for (const float value : std::span(update.up).subspan(row * update.rank, update.rank))
          up.push_back(update.scale * value);
      }
      adapter->updates[plane] = model.backend->load_low_rank({update.rank, update.down, up});
    }
  }
  return adapter;
}

std::vector<AdapterTarget> adapter_targets(const Model& model) {
  std::vector<AdapterTarget> targets;
  for (const auto& [name, target] : bind_targets(loaded_part(model))) targets.push_back(target);
  return targets;
}

AdapterWeights read_adapter(const Model& model, const std::filesystem::path& path) {
  return read_adapter(loaded_part(model), path);
}

Adapter::Adapter(Model model, const AdapterWeights& weights)
    : model_(std::move(model)), resident_(make_resident(loaded_part(*model_), weights)) {}

std::shared_ptr<const ResidentAdapter> resident_part(const std::optional<Adapter>& adapter,
                                                     const Model& model) {
  if (!adapter) return loaded_part(model).adapter;
  if (adapter->model_ && &loaded_part(*adapter->model_) != &loaded_part(model))
    fail("the adapter was loaded for another model");
  return adapter->resident_;
}

}  // namespace bitlens
