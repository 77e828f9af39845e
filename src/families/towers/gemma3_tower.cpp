// Gemma 3: SigLIP on the picture made square, with each square of patches averaged.

#include <cmath>

#include "base/error.h"
#include "families/towers/tower_parts.h"

namespace bitlens {

VisionSpec describe_gemma3_tower(const TowerSource& source) {
  const Config config = source.checkpoint.config.with_defaults(R"({
    "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "image_size": 224,
    "num_attention_heads": 12, "patch_size": 16, "layer_norm_eps": 1e-6})");
  VisionSpec spec = describe_siglip(source, config);
  const int64_t size = config.size("image_size");
  const int64_t width = config.size("hidden_size");
  const int64_t across = std::llround(std::sqrt(source.model.size("mm_tokens_per_image", 256)));

  ProjectorSpec& projector = spec.tower.projector;
  projector.side = source.is_gguf() ? small_side(source.model, "scale_factor", 4)
                                    : size / spec.pixels.patch / across;
  if (projector.side == 0 || size % spec.token_side() != 0 ||
      source.processor.section("size").size("width", size) != size)
    fail("expected pictures of image_size, {}, that divide into tokens", size);
  projector.averages = true;
  projector.norm =
      named_norm({.epsilon = spec.tower.final_norm->epsilon},
                 {"multi_modal_projector.mm_soft_emb_norm", "mm.soft_emb_norm"}, width);
  projector.norm->adds_one = true;
  projector.first = {{"multi_modal_projector.mm_input_projection_weight", "mm.input_projection"},
                     source.text_width,
                     width};
  projector.first.is_conv1d = true;

  const int64_t side = spec.token_side();
  spec.cut = [=, filter = describe_filter(source, Filter::bilinear)](const Image& image,
                                                                     std::string_view placeholder) {
    return whole_image(resize(image, size, size, filter), side, "\n\n<start_of_image>", placeholder,
                       "<end_of_image>\n\n");
  };
  spec.most_tile_tokens = (size / side) * (size / side);
  spec.marker = "<start_of_image>";
  // GGUF's vocabulary ends just before the first. A placeholder's own embedding is never used.
  spec.placeholders = {"<image_soft_token>", "<mask>", "<pad>"};
  spec.mmproj_keys.insert({{"clip.projector_type", std::string("gemma3")},
                           {"clip.vision.projector.scale_factor", projector.side}});
  spec.mlx_renamings = {{"vision_tower.vision_model.", "vision_tower."},
                        {"vision_tower.", "vision_tower.vision_model."}};
  return spec;
}

}  // namespace bitlens
