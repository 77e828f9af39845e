// Gemma 4: its decoder's own blocks, on a picture of its own aspect ratio. The 12B model has only
// an embedding of patches.

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "families/gemma.h"
#include "families/towers/tower_parts.h"

namespace bitlens {
namespace {

/// The largest picture of whole tokens within the budget.
Image fit_budget(const Image& image, int64_t side, int64_t budget, Filter filter) {
  const auto area = static_cast<double>(image.width * image.height);
  const double factor = std::sqrt(static_cast<double>(budget * side * side) / area);
  const auto tokens_along = [&](int64_t length) {
    return static_cast<int64_t>(factor * static_cast<double>(length) / static_cast<double>(side));
  };
  int64_t columns = tokens_along(image.width);
  int64_t rows = tokens_along(image.height);
  if (rows == 0 || columns == 0) {
    columns = std::clamp<int64_t>(image.width / image.height, 1, budget);
    rows = std::clamp<int64_t>(image.height / image.width, 1, budget);
  }
  return resize(image, columns * side, rows * side, filter);
}

/// The sum of a row for the patch's column and one for its row. The table is `[2, n, width]`, or
/// `[n, 2, width]` if they take turns.
void add_axis_tables(const TowerSource& source, const ModuleName& name, bool take_turns,
                     PatchEmbedding& embedding) {
  const int64_t count = source.extent(name, take_turns ? 0 : 1);
  embedding.positions = {name, 2 * count, embedding.projection.rows};
  embedding.positions.stacked = take_turns ? count : 2;
  embedding.sampling = {
      2, [=](const GridCell& patch, const GridSize& /*grid*/, int64_t axis) {
        const int64_t place = axis == 0 ? patch.column : patch.row;
        if (place >= count) return TableSampling::Tap{-1};
        return TableSampling::Tap{take_turns ? 2 * place + axis : axis * count + place};
      }};
}

VisionSpec start_gemma4(const TowerSource& given, int64_t patch, int64_t pooled) {
  TowerSource source{.processor = given.processor.with_defaults(R"({"do_normalize": false})")};
  VisionSpec spec{.pixels = describe_pixels(source, patch)};
  spec.pixels.has_channel_last = !given.is_gguf();
  spec.tower.projector.side = pooled;
  const int64_t side = spec.token_side();
  const int64_t budget = std::min(source.processor.size("max_soft_tokens", 280), given.most_tokens);
  spec.cut = [=, filter = describe_filter(source, Filter::bicubic)](const Image& image,
                                                                    std::string_view placeholder) {
    return whole_image(fit_budget(image, side, budget, filter), side, "<|image>", placeholder,
                       "<image|>");
  };
  spec.most_tile_tokens = budget;
  spec.marker = "<|image|>";
  spec.placeholders = {"<|image|>"};
  return spec;
}

void add_gemma4_projector(const TowerSource& source, NormSpec norm, ProjectorSpec& projector) {
  norm.has_gain = false;
  projector.first = {
      {"embed_vision.embedding_projection", "mm.input_projection"}, source.text_width, norm.width};
  projector.norm = std::move(norm);
}

void add_stored_limits(const TowerSource& source, LinearSpec& linear) {
  const auto limit = [&](const char* word) {
    return ArraySpec{{linear.name.transformers + word, linear.name.gguf + word}};
  };
  if (source.find(limit(".input_min").name) == nullptr) return;
  linear.input_limits = LimitsSpec{limit(".input_min"), limit(".input_max")};
  linear.output_limits = LimitsSpec{limit(".output_min"), limit(".output_max")};
}

LayerSpec gemma4_tower_layer(const TowerSource& source, const LayerParts& parts) {
  LayerSpec layer = gemma_sandwich_layer(parts, {.head_norms = true, .has_rope = false});
  const auto rename = [&](ModuleName& name, const char* gguf) {
    name.gguf = parts.name("", gguf).gguf;
  };
  rename(layer.branches[0].norm->name, "ln1");
  rename(layer.branches[0].post_norm->name, "attn_post_norm");
  rename(layer.branches[1].norm->name, "ln2");
  rename(layer.branches[1].post_norm->name, "ffn_post_norm");
  AttentionBlock& attention = layer.get<AttentionBlock>();
  rename(attention.o.name, "attn_out");
  attention.scale = 1;
  attention.v_norm = attention.k_norm;
  attention.v_norm->has_gain = false;
  MlpBlock& mlp = layer.get<MlpBlock>();
  for (LinearSpec* linear :
       {&attention.q, &*attention.k, &*attention.v, &attention.o, &*mlp.gate, &mlp.up, &mlp.down})
    add_stored_limits(source, *linear);
  return layer;
}

}  // namespace

VisionSpec describe_gemma4_tower(const TowerSource& source) {
  const Config config = source.checkpoint.config.with_defaults(R"({
    "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 16,
    "num_attention_heads": 12})");
  const NormSpec norm = rms_norm(config);
  VisionSpec spec = start_gemma4(
      source, small_side(config, "patch_size", 16),
      small_side(config, "pooling_kernel_size", small_side(source.model, "scale_factor", 3)));
  for (auto& levels : spec.pixels.levels) {
    for (float& level : levels) level = 2 * (level - 0.5F);
  }
  TowerSpec& tower = spec.tower;
  tower.embedding.projection = {
      {"patch_embedder.input_proj", "patch_embd"}, norm.width, spec.pixels.width()};
  tower.embedding.projection.is_kernel = true;
  add_axis_tables(source, {"patch_embedder.position_embedding_table", "position_embd"}, false,
                  tower.embedding);
  stack_tower_layers(config, norm, "layers", tower,
                     [&](const LayerParts& parts) { return gemma4_tower_layer(source, parts); });
  const auto base =
      static_cast<float>(config.section("rope_parameters").positive("rope_theta", 100));
  add_grid_rope(tower, base, Pairing::halves, 2, [](int64_t pair, int64_t quarter) {
    return std::pair(pair < quarter ? RopeAxis::column : RopeAxis::row, pair % quarter);
  });

  tower.projector.averages = true;
  tower.projector.factor = std::sqrt(static_cast<float>(norm.width));
  const ArraySpec bias{{"std_bias", "std_bias"}, norm.width};
  if (source.find(bias.name) != nullptr)
    tower.projector.standardization = {bias, ArraySpec{{"std_scale", "std_scale"}, norm.width}};
  add_gemma4_projector(source, norm, tower.projector);
  constexpr int64_t kUnusedImageSize = 224;
  spec.mmproj_keys = {{"clip.vision.projector_type", std::string("gemma4v")},
                      {"clip.vision.projector.scale_factor", tower.projector.side},
                      {"clip.vision.image_size", kUnusedImageSize}};
  return spec;
}

VisionSpec describe_gemma4_unified_tower(const TowerSource& source) {
  const ModuleName dense{"vision_embedder.patch_dense", "patch_embd"};
  const ModuleName first_norm{"vision_embedder.patch_ln1", "patch_norm.1"};
  const int64_t values = source.extent(first_norm, 0);
  const int64_t patch = std::llround(std::sqrt(values / 3));
  if (3 * patch * patch != values) fail("{} values are no square of pixels", values);
  VisionSpec spec = start_gemma4(source, patch, 1);

  const NormSpec norm{
      .width = source.extent(dense, 0), .epsilon = 1e-5F, .centre = true, .has_bias = true};
  PatchEmbedding& embedding = spec.tower.embedding;
  embedding.input_norm = named_norm(norm, first_norm, values);
  embedding.projection = {dense, norm.width, values, true};
  embedding.projection.is_kernel = true;
  embedding.product_norm = named_norm(norm, {"vision_embedder.patch_ln2", "patch_norm.2"});
  add_axis_tables(source, {"vision_embedder.pos_embedding", "position_embd"}, !source.is_gguf(),
                  embedding);
  embedding.output_norm = named_norm(norm, {"vision_embedder.pos_norm", "patch_norm.3"});
  add_gemma4_projector(
      source,
      rms_norm(source.checkpoint.config.with("hidden_size", static_cast<double>(norm.width))),
      spec.tower.projector);
  return spec;
}

}  // namespace bitlens
