// LocateAnything: MoonViT, on a picture of about its own size.

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"
#include "families/towers/tower_parts.h"

namespace bitlens {
namespace {

struct PatchLimits {
  int64_t patch;
  int64_t side;  ///< Of a token.
  int64_t most_patches;
  int64_t most_tokens;

  PreparedImage operator()(const Image& image, std::string_view placeholder) const {
    const int64_t patches = (image.width / patch) * (image.height / patch);
    double scale = patches > most_patches
                       ? std::sqrt(static_cast<double>(most_patches) / static_cast<double>(patches))
                       : 1;
    const auto scaled = [&](int64_t length) {
      return std::max<int64_t>(static_cast<int64_t>(static_cast<double>(length) * scale), 1);
    };
    while (divide_up(scaled(image.width), side) * divide_up(scaled(image.height), side) >
           most_tokens)
      scale *= 0.99;
    const int64_t width = round_up(scaled(image.width), side);
    const int64_t height = round_up(scaled(image.height), side);
    constexpr int64_t kPatchesOfRope = 512;
    if (std::max(width, height) / patch >= kPatchesOfRope)
      fail("this model takes no picture with a side of {} patches or more", kPatchesOfRope);
    const Image smaller = resize(image, scaled(image.width), scaled(image.height), Filter::bicubic);
    return whole_image(resize(smaller, width, height, Filter::bicubic), side, "<img>", placeholder,
                       "</img>");
  }
};

/// PyTorch's bicubic interpolation of a table, whose edge is repeated.
TableSampling bicubic_sampling(GridSize table) {
  const auto along = [](int64_t place, int64_t count, int64_t entries, int64_t index) {
    constexpr double kA = -0.75;
    const double at = (static_cast<double>(place) + 0.5) * static_cast<double>(entries) /
                          static_cast<double>(count) -
                      0.5;
    const int64_t entry = static_cast<int64_t>(std::floor(at)) - 1 + index;
    const double d = std::abs(at - static_cast<double>(entry));
    const double weight =
        d <= 1 ? ((kA + 2) * d - (kA + 3)) * d * d + 1 : (((d - 5) * d + 8) * d - 4) * kA;
    return TableSampling::Tap{std::clamp<int64_t>(entry, 0, entries - 1),
                              static_cast<float>(weight)};
  };
  return {16, [=](const GridCell& patch, const GridSize& grid, int64_t index) {
            const TableSampling::Tap down = along(patch.row, grid.rows, table.rows, index / 4);
            const TableSampling::Tap across =
                along(patch.column, grid.columns, table.columns, index % 4);
            return TableSampling::Tap{down.row * table.columns + across.row,
                                      down.weight * across.weight};
          }};
}

}  // namespace

VisionSpec describe_locateanything_tower(const TowerSource& source) {
  const Config config = source.checkpoint.config.with("layer_norm_eps", 1e-5).with_defaults(R"({
    "hidden_size": 1152, "intermediate_size": 4304, "num_hidden_layers": 27,
    "num_attention_heads": 16})");
  const NormSpec norm = layer_norm(config, "layer_norm_eps", true);
  const bool has_mlx_names = source.find({"mlp1.0"}) == nullptr;
  VisionSpec spec{.pixels = describe_pixels(source, small_side(config, "patch_size", 14))};
  TowerSpec& tower = spec.tower;
  tower.embedding.projection = patch_kernel(source, "patch_embed.proj", spec.pixels);
  const ModuleName name{"patch_embed.pos_emb"};
  const GridSize table{source.extent(name, 0), source.extent(name, 1)};
  tower.embedding.positions = {name, table.rows * table.columns, norm.width};
  tower.embedding.positions.stacked = table.rows;
  tower.embedding.sampling = bicubic_sampling(table);

  const std::string within = has_mlx_names ? "attn." : "";
  stack_vit_layers(
      config, norm,
      {"blocks", "norm0", "norm1", within + "wqkv", within + "wo", "mlp.fc0", "mlp.fc1"}, tower);
  add_grid_rope(tower, 10000, Pairing::adjacent, 1, [](int64_t pair, int64_t /*quarter*/) {
    return std::pair(pair % 2 == 0 ? RopeAxis::column : RopeAxis::row, pair / 2);
  });
  tower.final_norm = named_norm(norm, {"final_layernorm"});

  spec.mlx_renamings = {{"mlp1.0", "multi_modal_projector.layer_norm"},
                        {"mlp1.1", "multi_modal_projector.linear_1"},
                        {"mlp1.3", "multi_modal_projector.linear_2"},
                        {"vision_model.encoder.", "vision_tower."},
                        {"vision_model.", "vision_tower."},
                        {".attn.w", ".w"},
                        {".wqkv.", ".attn.wqkv."},
                        {".wo.", ".attn.wo."}};
  const auto module = [&](size_t index) {
    const auto [original, in_mlx] = spec.mlx_renamings[index];
    return ModuleName{std::string(has_mlx_names ? in_mlx : original)};
  };
  ProjectorSpec& projector = tower.projector;
  projector.side = config.find("merge_kernel_size").element(0).integer(1, 16, 2);
  const int64_t joined = projector.side * projector.side * norm.width;
  projector.norm = named_norm(norm, module(0), joined);
  projector.first = {module(1), source.text_width, joined, true};
  projector.second = {module(2), source.text_width, source.text_width, true};

  spec.cut = PatchLimits{spec.pixels.patch, spec.token_side(),
                         source.processor.size("in_token_limit", 25600), source.most_tokens};
  spec.marker = "<image-{}>";
  spec.placeholders = {"<IMG_CONTEXT>"};
  return spec;
}

}  // namespace bitlens
