#pragma once

#include "bitlens/adapter.h"
#include "engine/loaded_model.h"

namespace bitlens {

/// An AdapterTarget, with the parts of the spec that it stands for.
struct BoundTarget : AdapterTarget {
  std::string gguf_name;  ///< Empty if GGUF's converter does to it what cannot be undone here.
  std::vector<const LinearSpec*> planes;
};

/// By their names.
std::map<std::string, BoundTarget> bind_targets(const LoadedModel& model);

/// Throws unless the update has the target's shape, and is finite.
void check_update(const LowRankUpdate& update, const AdapterTarget& target);

AdapterWeights read_adapter(const LoadedModel& model, const std::filesystem::path& path);

std::shared_ptr<const ResidentAdapter> make_resident(const LoadedModel& model,
                                                     const AdapterWeights& weights);

/// What a sequence runs with: `adapter`, or else the model's own. Throws for another model's.
std::shared_ptr<const ResidentAdapter> resident_part(const std::optional<Adapter>& adapter,
                                                     const Model& model);

}  // namespace bitlens
