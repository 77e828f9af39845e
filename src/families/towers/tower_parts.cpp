#include "families/towers/tower_parts.h"

#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "families/settings.h"
#include "model/rotations.h"

namespace bitlens {
namespace {

std::vector<float> for_each_channel(const Config& processor, std::string_view key) {
  const std::vector<double> values = processor.numbers(key);
  if (values.empty()) return {0.5F, 0.5F, 0.5F};
  if (values.size() != 3) processor.find(key).expected("three numbers");
  return {values.begin(), values.end()};
}

LayerSpec vit_layer(const LayerParts& parts, const VitNames& names) {
  AttentionBlock attention =
      parts.attention({.qkv_bias = true, .output_bias = true, .has_rope = false});
  if (!names.qkv.empty()) {
    split_fused(
        {.name = parts.name(names.qkv, "attn_qkv"), .columns = parts.width(), .has_bias = true},
        {&attention.q, &*attention.k, &*attention.v});
  }
  attention.o.name = parts.name(names.output, "attn_out");
  LayerSpec layer;
  layer.add(parts.norm(names.first_norm, "ln1"), std::move(attention));
  layer.add(parts.norm(names.second_norm, "ln2"), parts.ungated_mlp(names.up, names.down));
  return layer;
}

}  // namespace

int64_t small_side(const Config& config, std::string_view key, std::optional<int64_t> fallback) {
  constexpr int64_t kLongest = 128;
  const int64_t side = config.size(key, fallback);
  if (side > kLongest) config.find(key).expected(fmt::format("at most {}", kLongest));
  return side;
}

PixelFormat describe_pixels(const TowerSource& source, int64_t patch) {
  const Config& processor = source.processor;
  require_settings(processor, R"({"do_resize": [true], "do_pan_and_scan": [false]})");
  PixelFormat format{.patch = patch, .mean = {0, 0, 0}, .deviation = {1, 1, 1}};
  if (processor.flag("do_normalize", true)) {
    format.mean = for_each_channel(processor, "image_mean");
    format.deviation = for_each_channel(processor, "image_std");
  }
  const double factor =
      processor.flag("do_rescale", true) ? processor.positive("rescale_factor", 1.0 / 255) : 1;
  for (size_t channel = 0; channel < 3; ++channel) {
    if (!(format.deviation[channel] > 0)) processor.find("image_std").expected("numbers above 0");
    for (int value = 0; value < 256; ++value) {
      format.levels[channel][value] =
          (static_cast<float>(value * factor) - format.mean[channel]) / format.deviation[channel];
    }
  }
  return format;
}

Filter describe_filter(const TowerSource& source, Filter fallback) {
  return static_cast<Filter>(
      source.processor.find("resample").integer(1, 3, static_cast<int64_t>(fallback)));
}

LinearSpec patch_kernel(const TowerSource& source, std::string_view module, PixelFormat& pixels) {
  const ModuleName name{std::string(module), "patch_embd"};
  pixels.has_channel_last = source.extent(name, 1) != 3;  // As MLX stores it.
  return {.name = name,
          .rows = source.extent(name, 0),
          .columns = pixels.width(),
          .has_bias = true,
          .is_kernel = true};
}

void stack_tower_layers(const Config& config, const NormSpec& norm_kind, std::string_view list,
                        TowerSpec& tower,
                        const std::function<LayerSpec(const LayerParts&)>& describe_layer) {
  const int64_t layers = config.size("num_hidden_layers");
  if (std::cmp_greater(layers, kMostLayers))
    fail("expected at most {} layers, found {}", kMostLayers, layers);
  if (tower.embedding.projection.rows != norm_kind.width)
    fail("expected patches {} wide, found {}", norm_kind.width, tower.embedding.projection.rows);
  const Config complete = config.with_defaults(R"({"hidden_act": "gelu_pytorch_tanh"})");
  for (int64_t layer = 0; layer < layers; ++layer)
    tower.stack.layers.push_back(describe_layer({complete, norm_kind, layer, list}));
}

void stack_vit_layers(const Config& config, const NormSpec& norm_kind, const VitNames& names,
                      TowerSpec& tower) {
  stack_tower_layers(config, norm_kind, names.list, tower,
                     [&](const LayerParts& parts) { return vit_layer(parts, names); });
}

void add_grid_rope(
    TowerSpec& tower, float base, Pairing pairing, int64_t parts,
    const std::function<std::pair<RopeAxis, int64_t>(int64_t pair, int64_t quarter)>& place) {
  const int64_t head_width = tower.stack.layers.front().get<AttentionBlock>().head_width;
  if (head_width % 4 != 0) fail("heads {} wide cannot turn by rows and columns", head_width);
  const std::vector<float> frequencies = rope_frequencies(base, head_width / 4);
  RopeSpec rope;
  rope.base = base;
  rope.pairing = pairing;
  rope.parts = parts;
  for (int64_t pair = 0; pair < head_width / 2; ++pair) {
    const auto [axis, index] = place(pair, head_width / 4);
    rope.axes.push_back(axis);
    rope.frequencies.push_back(frequencies[index]);
  }
  for (LayerSpec& layer : tower.stack.layers) layer.get<AttentionBlock>().rope = rope;
}

VisionSpec describe_siglip(const TowerSource& source, const Config& config) {
  const NormSpec norm = layer_norm(config, "layer_norm_eps", true);
  VisionSpec spec;
  spec.pixels = describe_pixels(source, small_side(config, "patch_size", {}));
  const int64_t side = config.size("image_size") / spec.pixels.patch;
  TowerSpec& tower = spec.tower;
  tower.embedding.projection = patch_kernel(source, "embeddings.patch_embedding", spec.pixels);
  tower.embedding.positions = {
      {"embeddings.position_embedding", "position_embd"}, side * side, norm.width};
  tower.embedding.sampling.tap = [](const GridCell& patch, const GridSize& grid, int64_t) {
    return TableSampling::Tap{patch.row * grid.columns + patch.column};
  };
  stack_vit_layers(
      config, norm,
      {"layers", "layer_norm1", "layer_norm2", "", "self_attn.out_proj", "mlp.fc1", "mlp.fc2"},
      tower);
  tower.final_norm = named_norm(norm, {"post_layernorm", "post_ln"});
  tower.ignored_prefixes = {"head."};  // SigLIP's own pooling.
  // The first converters exchanged these two.
  if (source.is_gguf() && source.extent({"", "blk.0.ffn_up"}, 1) != norm.width)
    tower.synonyms = {{"ffn_up", "ffn_down"}, {"ffn_down", "ffn_up"}};
  spec.mmproj_keys["clip.vision.image_size"] = config.size("image_size");
  return spec;
}

NormSpec named_norm(NormSpec kind, ModuleName name, int64_t width) {
  kind.name = std::move(name);
  if (width > 0) kind.width = width;
  return kind;
}

ImageTile make_tile(Image pixels, int64_t token_side) {
  const int64_t rows = pixels.height / token_side;
  const int64_t columns = pixels.width / token_side;
  return {std::make_shared<const Image>(std::move(pixels)), rows, columns};
}

PreparedImage whole_image(Image pixels, int64_t token_side, std::string_view before,
                          std::string_view placeholder, std::string_view after) {
  const ImageTile tile = make_tile(std::move(pixels), token_side);
  return {{tile}, fmt::format("{}{}{}", before, repeat_text(placeholder, tile.tokens()), after)};
}

std::string repeat_text(std::string_view text, int64_t count) {
  std::string all;
  for (int64_t copy = 0; copy < count; ++copy) all += text;
  return all;
}

}  // namespace bitlens
