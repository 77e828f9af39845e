// SmolVLM and Idefics3: SigLIP on each tile of a picture, and on the whole of it made small.

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "families/towers/tower_parts.h"

namespace bitlens {
namespace {

struct Tiling {
  int64_t longest;  ///< The side that a picture is first scaled to.
  int64_t tile;
  int64_t token_side;
  int64_t most_tiles;  ///< With the whole picture's.
  Filter filter;

  /// Width and height, with the longer made `length` and the shorter then given to `round`.
  template <class Round>
  static std::pair<int64_t, int64_t> scaled(int64_t width, int64_t height, int64_t length,
                                            const Round& round) {
    const double aspect = static_cast<double>(width) / static_cast<double>(height);
    const auto along = static_cast<double>(length);
    const int64_t other =
        round(static_cast<int64_t>(width >= height ? along / aspect : along * aspect));
    return width >= height ? std::pair(length, other) : std::pair(other, length);
  }

  /// The picture resized to whole tiles.
  Image fit(const Image& image) const {
    const auto to_even = [](int64_t side) { return std::max<int64_t>(side + side % 2, 1); };
    const auto to_tiles = [&](int64_t side) { return std::max(round_up(side, tile), tile); };
    for (int64_t length = longest;; length = round_up(length, tile) - tile) {
      const auto [width, height] = scaled(image.width, image.height, length, to_even);
      auto [wide, high] = scaled(width, height, to_tiles(std::max(width, height)), to_tiles);
      if (most_tiles < 2) wide = high = tile;
      if (length <= tile || most_tiles < 2 || wide / tile * (high / tile) < most_tiles)
        return resize(resize(image, width, height, filter), wide, high, filter);
    }
  }

  PreparedImage operator()(const Image& image, std::string_view placeholder) const {
    constexpr std::string_view kFence = "<fake_token_around_image>";
    const Image fitted = fit(image);
    const int64_t rows = fitted.height / tile;
    const int64_t columns = fitted.width / tile;
    const int64_t seen = tile - tile % token_side;  // Pixels beyond the last patch are left out.
    const ImageTile whole =
        make_tile(crop(resize(fitted, tile, tile, filter), 0, 0, seen, seen), token_side);
    const std::string places = repeat_text(placeholder, whole.tokens());
    const auto share = [](int64_t part, int64_t all) {
      return static_cast<double>(part) / static_cast<double>(all);
    };
    PreparedImage cut;
    for (int64_t row = 0; rows * columns > 1 && row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        cut.tiles.push_back(
            make_tile(crop(fitted, column * tile, row * tile, seen, seen), token_side));
        cut.tiles.back().area = {share(column, columns), share(row, rows),
                                 share(column + 1, columns), share(row + 1, rows)};
        cut.text += fmt::format("{}<row_{}_col_{}>{}", kFence, row + 1, column + 1, places);
      }
      cut.text += row + 1 < rows ? "\n" : "\n\n";
    }
    cut.tiles.push_back(whole);
    cut.text += fmt::format("{0}<global-img>{1}{0}", kFence, places);
    return cut;
  }
};

}  // namespace

VisionSpec describe_idefics3_tower(const TowerSource& source) {
  const Config config = source.checkpoint.config.with_defaults(R"({
    "hidden_size": 1152, "intermediate_size": 3072, "num_hidden_layers": 12, "image_size": 224,
    "num_attention_heads": 16, "patch_size": 32, "layer_norm_eps": 1e-6})");
  VisionSpec spec = describe_siglip(source, config);
  ProjectorSpec& projector = spec.tower.projector;
  projector.side = small_side(source.model, "scale_factor", 2);
  projector.first = {{"connector.modality_projection.proj", "mm.model.fc"},
                     source.text_width,
                     projector.side * projector.side * config.size("hidden_size")};

  constexpr int64_t kLongestSide = 4096;
  const Config& processor = source.processor;
  const int64_t tile = config.size("image_size");
  if (tile < spec.token_side() || tile % spec.token_side() >= spec.pixels.patch ||
      processor.section("max_image_size").size("longest_edge", tile) != tile)
    fail("expected tiles of image_size, {}, that divide into tokens", tile);
  const int64_t across = tile / spec.token_side();
  const Tiling tiling{
      std::min(processor.section("size").size("longest_edge", 4 * tile), kLongestSide), tile,
      spec.token_side(),
      processor.flag("do_image_splitting", true) ? source.most_tokens / (across * across) : 1,
      describe_filter(source, Filter::lanczos)};
  spec.cut = tiling;
  spec.marker = "<image>";
  spec.placeholders = {"<image>"};
  spec.mmproj_keys.insert({{"clip.projector_type", std::string("idefics3")},
                           {"clip.vision.projector.scale_factor", projector.side},
                           {"clip.vision.preproc_image_size", tiling.longest}});
  spec.mlx_renamings = {{"language_model.model.", "language_model."}};
  return spec;
}

}  // namespace bitlens
