#include "model/recipes.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/log.h"
#include "encodings/quantizers.h"

namespace bitlens {
namespace {

/// Where a matrix stands in its model.
struct Place {
  std::string_view role;
  std::optional<int64_t> layer;
  int64_t layers;
  bool gives_logits;
};

struct Recipe {
  std::string_view name;
  int group;
  StoredMatrixPtr (*quantize)(StoredMatrixPtr source, const Place& place);
};

/// Like llama.cpp, this spends more bits on the head, and none of its own on positions.
StoredMatrixPtr q4_0_recipe(StoredMatrixPtr source, const Place& place) {
  if (place.role == "positions") return source;
  return place.gives_logits ? quantize_q8_0(std::move(source)) : quantize_q4_0(std::move(source));
}

StoredMatrixPtr q8_0_recipe(StoredMatrixPtr source, const Place& place) {
  return place.role == "positions" ? source : quantize_q8_0(source);
}

/// bitsandbytes leaves the embeddings and the head alone.
StoredMatrixPtr nf4_recipe(StoredMatrixPtr source, const Place& place) {
  return place.layer ? quantize_nf4(source) : source;
}

template <int kBits>
StoredMatrixPtr affine_recipe(StoredMatrixPtr source, const Place& /*place*/) {
  return quantize_affine(std::move(source), kBits, 64);
}

/// 8 bits for the embedding and head, and for v and down in the first and last eighth of the layers
/// and every third between.
StoredMatrixPtr mixed_4_8_recipe(StoredMatrixPtr source, const Place& place) {
  bool wide = place.role == "embedding" || place.role == "head";
  if (place.layer && (place.role == "v" || place.role.ends_with("down"))) {
    const int64_t eighth = place.layers / 8;
    const int64_t layer = *place.layer;
    wide = layer < eighth || layer >= 7 * place.layers / 8 || (layer - eighth) % 3 == 2;
  }
  return quantize_affine(std::move(source), wide ? 8 : 4, 64);
}

constexpr Recipe kRecipes[] = {
    {"q4_0", 32, q4_0_recipe},
    {"q8_0", 32, q8_0_recipe},
    {"nf4", 64, nf4_recipe},
    {"affine_4", 64, affine_recipe<4>},
    {"affine_8", 64, affine_recipe<8>},
    {"mixed_4_8", 64, mixed_4_8_recipe},
};

const Recipe& find_recipe(std::string_view name) {
  for (const Recipe& recipe : kRecipes) {
    if (recipe.name == name) return recipe;
  }
  fail("unknown recipe \"{}\"; expected one of {}", name, fmt::join(recipe_names(), ", "));
}

}  // namespace

std::vector<std::string> recipe_names() {
  std::vector<std::string> names;
  for (const Recipe& recipe : kRecipes) names.emplace_back(recipe.name);
  return names;
}

void apply_recipe(std::string_view name, const ModelSpec& spec, StoredWeights& weights) {
  const Recipe& recipe = find_recipe(name);
  int64_t ragged = 0;
  for (const ProjectionSpec& projection : take_inventory(spec).projections) {
    for (const RoleSpec& plane : projection.planes) {
      StoredMatrixPtr& matrix = weights.linears.at(plane.linear).weight;
      if (matrix->is_quantized()) {
        fail("cannot quantize to {}: the checkpoint is quantized already ({} is {})", name,
             plane.role, matrix->encoding());
      }
      if (plane.role == "router") continue;  // A small error there picks another expert.
      if (matrix->columns() % recipe.group != 0) {
        ++ragged;
        continue;
      }
      const bool gives_logits = plane.linear == (spec.head ? &*spec.head : &spec.embedding);
      matrix = recipe.quantize(
          matrix, {plane.role, projection.layer, std::ssize(spec.layers), gives_logits});
    }
  }
  log(LogLevel::info, "quantizing to {} as it loads, holding one row at a time as f32", name);
  if (ragged > 0) {
    log(LogLevel::warning,
        "{} matrices stay unquantized: their rows do not divide into groups of {}", ragged,
        recipe.group);
  }
}

}  // namespace bitlens
