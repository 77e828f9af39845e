#pragma once

#include <string>
#include <vector>

#include "model/binding.h"

namespace bitlens {

/// The names of the recipes, each of which picks an encoding for every matrix by its role.
std::vector<std::string> recipe_names();

/// Makes the matrices of `weights` quantize as they are read. One whose rows do not divide into
/// groups stays as it is. Throws for an unknown recipe, or weights that are quantized already.
void apply_recipe(std::string_view name, const ModelSpec& spec, StoredWeights& weights);

}  // namespace bitlens
