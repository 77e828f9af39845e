#pragma once

// The pieces that towers are put together from.

#include "families/parts.h"
#include "families/towers/vision_spec.h"

namespace bitlens {

/// A setting that is the side of a patch, or of a square of patches, and so must be small.
int64_t small_side(const Config& config, std::string_view key, std::optional<int64_t> fallback);

/// The processor's scaling, for patches of that side. It normalizes to [−1, 1] by default.
PixelFormat describe_pixels(const TowerSource& source, int64_t patch);

/// The processor's filter for resizing.
Filter describe_filter(const TowerSource& source, Filter fallback);

/// A convolution whose stride is its size, with a bias. Its shape tells `pixels` where channels go.
LinearSpec patch_kernel(const TowerSource& source, std::string_view module, PixelFormat& pixels);

/// What a ViT block's modules are called, in transformers.
struct VitNames {
  std::string_view list = "blocks";
  std::string_view first_norm;
  std::string_view second_norm;
  std::string qkv;  ///< Empty: they are apart, under Llama's names.
  std::string output;
  std::string_view up;
  std::string_view down;
};

/// `num_hidden_layers` layers, each of which `describe_layer` makes.
void stack_tower_layers(const Config& config, const NormSpec& norm_kind, std::string_view list,
                        TowerSpec& tower,
                        const std::function<LayerSpec(const LayerParts&)>& describe_layer);

/// Blocks of LayerNorm, attention, LayerNorm and an ungated MLP, all with biases.
void stack_vit_layers(const Config& config, const NormSpec& norm_kind, const VitNames& names,
                      TowerSpec& tower);

/// Gives every layer a RoPE by rows and columns. Pair i has the axis and the frequency, one of a
/// quarter of a head's width, that `place(i, that quarter)` names.
void add_grid_rope(
    TowerSpec& tower, float base, Pairing pairing, int64_t parts,
    const std::function<std::pair<RopeAxis, int64_t>(int64_t pair, int64_t quarter)>& place);

/// SigLIP: a learned position for each patch of a square picture, ViT blocks and a LayerNorm.
VisionSpec describe_siglip(const TowerSource& source, const Config& config);

NormSpec named_norm(NormSpec kind, ModuleName name, int64_t width = 0);

/// A tile of these pixels, with a token for each `token_side` of them each way.
ImageTile make_tile(Image pixels, int64_t token_side);

/// A picture of one tile, whose placeholders stand between `before` and `after`.
PreparedImage whole_image(Image pixels, int64_t token_side, std::string_view before,
                          std::string_view placeholder, std::string_view after);

std::string repeat_text(std::string_view text, int64_t count);

}  // namespace bitlens
