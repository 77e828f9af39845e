#include "quantize/source.h"

#include "base/error.h"
#include "base/log.h"
#include "families/registry.h"
#include "families/towers/towers.h"

namespace bitlens {

Source::Source(const std::filesystem::path& model, std::string_view recipe_text)
    : recipe(recipe_text),
      checkpoint(open_checkpoint(model)),
      spec(describe_model(checkpoint)),
      weights(bind_weights(spec, checkpoint)),
      pool(spec, checkpoint),
      groups(group_matrices(spec)) {
  if (!family_named(spec.family).is_writable) {
    fail("{}: quantize cannot write a {} model; --quantize quantizes it as it loads",
         checkpoint.path, spec.family);
  }
  with_context(checkpoint.path, [&] { recipe.check(spec, groups, weights); });
  if (is_gguf()) {
    if (const std::filesystem::path mmproj = find_mmproj_beside(checkpoint.path); !mmproj.empty())
      log(LogLevel::warning, "{} is not copied; name it with --mmproj", mmproj.string());
    return;
  }
  const auto is_encoder = [&](const auto& entry) {
    return checkpoint.encoder_prefixes.contains(
        std::string_view(entry.first).substr(0, entry.first.find('.')));
  };
  if (std::ranges::none_of(checkpoint.tensors, is_encoder)) return;
  try {
    const TowerSource tower = open_tower(checkpoint, {});
    VisionSpec described = describe_tower(tower, spec, 0);
    bind_weights(take_inventory(described.tower), described.tower, tower.checkpoint);
    tower_checkpoint = tower.checkpoint;
    vision = std::move(described);
  } catch (const Error& error) {
    log(LogLevel::warning, "bitlens will run the result as text only: {}", error.what());
  }
}

Quantization Source::quantization_of(const MatrixGroup& group) const {
  return recipe.choose_for_file(spec, group);
}

StoredMatrixPtr Source::stacked(const MatrixGroup& group) const {
  std::vector<StoredMatrixPtr> parts;
  parts.reserve(group.parts.size());
  for (const RoleSpec& part : group.parts) parts.push_back(weights.linears.at(part.linear).weight);
  return with_context(group.name, [&] { return stack_rows(parts); });
}

StoredMatrixPtr Source::as_in_transformers(const MatrixGroup& group) const {
  // No Conv1D has planes that take turns, so such a tensor is [out, in] as it is stored.
  if (group.first().fused_heads > 1) return pool.find(group.first().name, ".weight")->matrix;
  return stacked(group);
}

std::vector<Source::Small> Source::small_tensors() const {
  std::vector<Small> found;
  const auto add = [&](const ModuleName& name, bool has_bias, const NormSpec* norm,
                       const ArraySpec* array) {
    const StoredTensor* values = pool.find(name, ".weight");
    if (values != nullptr && (norm == nullptr || norm->has_gain))
      found.push_back({name, ".weight", *values, norm, array});
    if (has_bias) found.push_back({name, ".bias", *pool.find(name, ".bias")});
  };
  const Inventory inventory = take_inventory(spec);
  for (const NormSpec* norm : inventory.norms) add(norm->name, norm->has_bias, norm, nullptr);
  for (const ArraySpec* array : inventory.arrays) add(array->name, array->has_bias, nullptr, array);
  return found;
}

}  // namespace bitlens
