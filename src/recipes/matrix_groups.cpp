#include "recipes/matrix_groups.h"

#include "model/module_index.h"

namespace bitlens {

std::vector<int64_t> MatrixGroup::shape() const {
  if (is_experts()) return {std::ssize(parts), first().rows, first().columns};
  int64_t rows = 0;
  for (const RoleSpec& part : parts) rows += part.linear->rows;
  return {rows, first().columns};
}

std::string MatrixGroup::gguf_name() const {
  const std::string& own = first().name.gguf;
  return is_experts() ? own.substr(0, own.rfind('.')) + "_exps" : own;
}

std::vector<MatrixGroup> group_matrices(const ModelSpec& spec) {
  const ModuleIndex modules(spec);
  std::unordered_map<const LinearSpec*, std::vector<std::string>> module_names;
  for (const Module& module : modules.all())
    module_names[module.linear].push_back(module.info.name);

  std::vector<MatrixGroup> groups;
  std::unordered_map<std::string, size_t> places;
  for (const ProjectionSpec& projection : take_inventory(spec).projections) {
    for (const RoleSpec& plane : projection.planes) {
      const std::vector<std::string>& names = module_names.at(plane.linear);
      const MatrixGroup alone{names[0], plane.role, projection.layer, {plane}, {}};
      const auto [place, is_new] = places.emplace(alone.gguf_name(), groups.size());
      MatrixGroup& group = is_new ? groups.emplace_back(alone) : groups[place->second];
      if (is_new) {
        group.aliases.push_back(group.gguf_name());
      } else {
        group.parts.push_back(plane);
      }
      group.aliases.insert(group.aliases.end(), names.begin(), names.end());
      group.aliases.push_back(plane.linear->name.transformers);
    }
  }
  return groups;
}

}  // namespace bitlens
