#pragma once

// Flat lists of what a spec holds, for the code that treats all its parts alike.

#include <string_view>

#include "bitlens/inspect.h"
#include "model/spec.h"

namespace bitlens {

/// A matrix and what it is for: "embedding", "positions", "head", "q", "k", "gate" and so on.
struct RoleSpec {
  std::string_view role;
  const LinearSpec* linear;
};

/// Planes that read one input.
struct ProjectionSpec {
  std::optional<int64_t> layer;
  std::vector<RoleSpec> planes;
  double share = 1;  ///< Of the tokens that go through it: below 1 for an expert, 0 for a table.
};

struct Inventory {
  std::vector<ProjectionSpec> projections;  ///< The embedding and the head first.
  std::vector<const NormSpec*> norms;
  std::vector<const ArraySpec*> arrays;
};

Inventory take_inventory(const ModelSpec& spec);

ModelShape shape_of(const ModelSpec& spec);

}  // namespace bitlens
