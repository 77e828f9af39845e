#pragma once

#include "model/inventory.h"

namespace bitlens {

/// The matrices that files hold as one tensor, and so at one width: the planes of a fused module,
/// one plane of all a layer's experts, or just one.
struct MatrixGroup {
  std::string name;       ///< That of its first part in Model::modules().
  std::string_view role;  ///< That of its first part, as in RoleSpec.
  std::optional<int64_t> layer;
  std::vector<RoleSpec> parts;
  /// Every name that a part goes by: here, in transformers less any wrappers, and in GGUF.
  std::vector<std::string> aliases;

  const LinearSpec& first() const { return *parts.front().linear; }
  bool is_experts() const { return role.starts_with("expert_"); }

  /// Of the tensor: `[experts, out, in]`, or `[out, in]` with one plane below another.
  std::vector<int64_t> shape() const;

  /// GGUF's name for the tensor, less ".weight".
  std::string gguf_name() const;
};

std::vector<MatrixGroup> group_matrices(const ModelSpec& spec);

}  // namespace bitlens
