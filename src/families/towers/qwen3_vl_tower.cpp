// Qwen3-VL and Qwen3.5: a ViT with RoPE, on a picture of about its own size. Qwen3-VL's DeepStack
// also hands the outputs of some blocks to the decoder's first layers.

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "families/towers/tower_parts.h"

namespace bitlens {
namespace {

struct AreaLimits {
  int64_t side;  ///< Of a token.
  double least;
  double most;
  Filter filter;
  int64_t most_tokens;

  PreparedImage operator()(const Image& image, std::string_view placeholder) const {
    constexpr int64_t kMostAspect = 200;
    if (std::max(image.width, image.height) > kMostAspect * std::min(image.width, image.height))
      fail("this model takes no picture whose sides differ more than {} times", kMostAspect);
    const auto unit = static_cast<double>(side);
    const auto width = static_cast<double>(image.width);
    const auto height = static_cast<double>(image.height);
    double columns = std::nearbyint(width / unit);
    double rows = std::nearbyint(height / unit);
    if (columns * rows * unit * unit < least) {
      const double growth = std::sqrt(least / (width * height));
      columns = std::ceil(width * growth / unit);
      rows = std::ceil(height * growth / unit);
    }
    if (columns * rows * unit * unit > most) {
      const double excess = std::sqrt(width * height / most);
      columns = std::max(std::floor(width / excess / unit), 1.0);
      rows = std::max(std::floor(height / excess / unit), 1.0);
    }
    // A very thin picture is still over the area, with one token across.
    const auto pixels = [&](double tokens) {
      return std::min<int64_t>(std::llround(tokens), most_tokens) * side;
    };
    return whole_image(resize(image, pixels(columns), pixels(rows), filter), side,
                       "<|vision_start|>", placeholder, "<|vision_end|>");
  }
};

/// Bilinear, with the corners of the picture on those of a table of `side` by `side`.
TableSampling aligned_sampling(int64_t side) {
  const auto along = [side](int64_t place, int64_t count, bool is_next) {
    const double at = static_cast<double>(place * (side - 1)) /
                      static_cast<double>(std::max<int64_t>(count - 1, 1));
    const auto before = static_cast<int64_t>(at);
    const auto past = static_cast<float>(at - static_cast<double>(before));
    return is_next ? TableSampling::Tap{std::min(before + 1, side - 1), past}
                   : TableSampling::Tap{before, 1 - past};
  };
  return {4, [=](const GridCell& patch, const GridSize& grid, int64_t index) {
            const TableSampling::Tap down = along(patch.row, grid.rows, index / 2 == 1);
            const TableSampling::Tap across = along(patch.column, grid.columns, index % 2 == 1);
            return TableSampling::Tap{down.row * side + across.row, down.weight * across.weight};
          }};
}

ProjectorSpec qwen_merger(const TowerSource& source, const NormSpec& norm, int64_t side,
                          const std::string& module, const std::array<std::string, 3>& gguf) {
  const int64_t joined = side * side * source.checkpoint.config.size("hidden_size", 1152);
  ProjectorSpec merger{.side = side};
  merger.norm = named_norm(norm, {module + ".norm", gguf[0]});
  merger.first = {{module + ".linear_fc1", gguf[1]}, joined, joined, true};
  merger.second = {{module + ".linear_fc2", gguf[2]}, source.text_width, joined, true};
  return merger;
}

void add_deepstack(const TowerSource& source, NormSpec norm, VisionSpec& spec) {
  TowerSpec& tower = spec.tower;
  const std::vector<double> listed =
      source.checkpoint.config.with_defaults(R"({"deepstack_visual_indexes": [8, 16, 24]})")
          .numbers("deepstack_visual_indexes");
  norm.width = tower.projector.first.columns;
  std::vector<uint8_t> marks(tower.stack.layers.size());
  for (int64_t layer = 0; layer < std::ssize(marks); ++layer) {
    const std::string gguf = fmt::format("deepstack.{}.", layer);
    ProjectorSpec merger =
        qwen_merger(source, norm, tower.projector.side,
                    fmt::format("deepstack_merger_list.{}", tower.deep_projectors.size()),
                    {gguf + "norm", gguf + "fc1", gguf + "fc2"});
    const bool is_due = source.is_gguf() || std::ranges::count(listed, layer) > 0;
    if (!is_due || source.find(merger.first.name) == nullptr) continue;
    tower.deep_projectors[layer] = std::move(merger);
    marks[layer] = 1;
  }
  spec.mmproj_keys["clip.vision.is_deepstack_layers"] = marks;
  spec.decoder_counts["n_deepstack_layers"] = std::ssize(tower.deep_projectors);
}

}  // namespace

VisionSpec describe_qwen3_vl_tower(const TowerSource& source) {
  const Config config = source.checkpoint.config.with_alias("num_hidden_layers", "depth")
                            .with_alias("num_attention_heads", "num_heads")
                            .with("layer_norm_eps", 1e-6)
                            .with_defaults(R"({"hidden_size": 1152, "intermediate_size": 4304,
                                               "num_hidden_layers": 27, "num_attention_heads": 16})");
  const NormSpec norm = layer_norm(config, "layer_norm_eps", true);
  VisionSpec spec{.pixels = describe_pixels(source, small_side(config, "patch_size", 16))};
  TowerSpec& tower = spec.tower;
  PatchEmbedding& embedding = tower.embedding;
  if (!source.is_gguf()) spec.pixels.frames = small_side(config, "temporal_patch_size", 2);
  embedding.projection = patch_kernel(source, "patch_embed.proj", spec.pixels);
  if (source.is_gguf()) {
    embedding.second_frame = embedding.projection;
    embedding.second_frame->name.gguf = "patch_embd.weight.1";
    embedding.second_frame->has_bias = false;
  }
  const ModuleName table{"pos_embed", "position_embd"};
  const int64_t side = std::llround(std::sqrt(source.extent(table, 0)));
  embedding.positions = {table, side * side, norm.width};
  embedding.sampling = aligned_sampling(side);

  stack_vit_layers(
      config, norm,
      {"blocks", "norm1", "norm2", "attn.qkv", "attn.proj", "mlp.linear_fc1", "mlp.linear_fc2"},
      tower);
  add_grid_rope(tower, 10000, Pairing::halves, 1, [](int64_t pair, int64_t quarter) {
    return std::pair(pair < quarter ? RopeAxis::row : RopeAxis::column, pair % quarter);
  });
  tower.projector = qwen_merger(source, norm, small_side(config, "spatial_merge_size", 2), "merger",
                                {"post_ln", "mm.0", "mm.2"});
  add_deepstack(source, norm, spec);

  const Config& processor = source.processor;
  const Config areas = processor.section("size");
  const auto cap = static_cast<double>(source.most_tokens * spec.token_side() * spec.token_side());
  const double most =
      std::min(processor.positive("max_pixels", areas.positive("longest_edge", 1 << 24)), cap);
  const double least = processor.positive("min_pixels", areas.positive("shortest_edge", 1 << 16));
  spec.cut = AreaLimits{spec.token_side(), std::min(least, most), most,
                        describe_filter(source, Filter::bicubic), source.most_tokens};
  spec.marker = "<|vision_start|><|image_pad|><|vision_end|>";
  spec.placeholders = {"<|image_pad|>"};
  spec.mmproj_keys.insert(
      {{"clip.projector_type", std::string("qwen3vl_merger")},
       {"clip.vision.spatial_merge_size", tower.projector.side},
       {"clip.vision.image_min_pixels", static_cast<int64_t>(std::min({least, most, 0x1p31}))},
       {"clip.vision.image_max_pixels", static_cast<int64_t>(std::min(most, 0x1p31))},
       {"clip.vision.image_size", side * spec.pixels.patch}});
  spec.mlx_renamings = {{"visual.", "vision_tower."}};
  return spec;
}

}  // namespace bitlens
