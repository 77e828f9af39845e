#include "recipes/presets.h"

#include <algorithm>

#include "base/error.h"
#include "forward/blocks/experts.h"

namespace bitlens {
namespace {

using Place = Preset::Place;

bool gives_logits(const Place& place) {
  return place.part.linear == (place.spec.head ? &*place.spec.head : &place.spec.embedding);
}

/// The first and last eighth of the layers, and every third between.
bool is_in_favoured_layer(const Place& place) {
  if (!place.group.layer) return false;
  const int64_t layers = place.spec.layer_count();
  const int64_t layer = *place.group.layer;
  return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

/// The head has Q8_0, where llama.cpp gives it Q6_K if that fits.
Quantization choose_q4_0(const Preset& /*preset*/, const Place& place) {
  if (place.part.role == "positions") return {};
  return Quantization::ggml(gives_logits(place) ? "Q8_0" : "Q4_0");
}

/// As llama.cpp does. A model of eight experts has so much else that its attention can be wide.
Quantization choose_k_quant(const Preset& preset, const Place& place) {
  const std::string_view role = place.group.role;
  if (role == "positions" || (role == "layer_projection" && preset.bits < 8)) return {};
  if (preset.bits == 8) return k_quant_of(8);
  const bool has_values = role == "v" || (role == "q" && place.group.parts.size() > 1);
  const bool has_eight_experts =
      std::ranges::any_of(place.spec.stack.layers, [](const LayerSpec& layer) {
        const auto* mixture = layer.find<ExpertsBlock>();
        return mixture != nullptr && mixture->experts.size() == 8;
      });
  if (has_eight_experts && (has_values || role == "k")) return k_quant_of(8);
  if (has_eight_experts && role == "o") return k_quant_of(std::max(preset.bits, 5));
  const bool is_favoured =
      (has_values || role == "down" || role == "expert_down") && is_in_favoured_layer(place);
  return k_quant_of(gives_logits(place) || is_favoured ? 6 : preset.bits);
}

Quantization choose_half(const Preset& preset, const Place& place) {
  if (place.part.role == "positions") return {};
  return Quantization::half(preset.name == "f16" ? DType::f16 : DType::bf16);
}

/// bitsandbytes leaves the embeddings and the head alone.
Quantization choose_nf4(const Preset& /*preset*/, const Place& place) {
  return place.group.layer ? Quantization::nf4() : Quantization();
}

Quantization choose_affine(const Preset& preset, const Place& /*place*/) {
  return Quantization::affine(preset.bits, preset.group);
}

/// As mlx-lm does.
Quantization choose_mixed(const Preset& preset, const Place& place) {
  const std::string_view role = place.part.role;
  const bool is_wide =
      role == "head" || ((role == "v" || role.ends_with("down")) && is_in_favoured_layer(place));
  return Quantization::affine(is_wide ? preset.wide_bits : preset.bits, preset.group);
}

/// As mlx-vlm does, for the recipes that only it has.
Quantization choose_mixed_with_embedding(const Preset& preset, const Place& place) {
  if (place.part.role == "embedding") return Quantization::affine(preset.wide_bits, preset.group);
  return choose_mixed(preset, place);
}

constexpr Preset kPresets[] = {
    {"q4_0", Scheme::gguf, choose_q4_0, 4, 0, 2},
    {"q4_k_m", Scheme::gguf, choose_k_quant, 4, 0, 15},
    {"q5_k_m", Scheme::gguf, choose_k_quant, 5, 0, 17},
    {"q6_k", Scheme::gguf, choose_k_quant, 6, 0, 18},
    {"q8_0", Scheme::gguf, choose_k_quant, 8, 0, 7},
    {"f16", Scheme::gguf, choose_half, 16, 0, 1},
    {"bf16", Scheme::gguf, choose_half, 16, 0, 32},
    {"nf4", Scheme::bitsandbytes, choose_nf4},
    {"affine_2", Scheme::mlx, choose_affine, 2},
    {"affine_3", Scheme::mlx, choose_affine, 3},
    {"affine_4", Scheme::mlx, choose_affine, 4},
    {"affine_5", Scheme::mlx, choose_affine, 5},
    {"affine_6", Scheme::mlx, choose_affine, 6},
    {"affine_8", Scheme::mlx, choose_affine, 8},
    {"mixed_2_6", Scheme::mlx, choose_mixed, 2, 6},
    {"mixed_3_4", Scheme::mlx, choose_mixed, 3, 4},
    {"mixed_3_5", Scheme::mlx, choose_mixed_with_embedding, 3, 5},
    {"mixed_3_6", Scheme::mlx, choose_mixed, 3, 6},
    {"mixed_3_8", Scheme::mlx, choose_mixed_with_embedding, 3, 8},
    {"mixed_4_6", Scheme::mlx, choose_mixed, 4, 6},
    {"mixed_4_8", Scheme::mlx, choose_mixed_with_embedding, 4, 8},
};

}  // namespace

std::span<const Preset> presets() { return kPresets; }

Quantization k_quant_of(int64_t bits) {
  if (bits == 8) return Quantization::ggml("Q8_0");
  if (bits < 4 || bits > 6) fail("expected 4, 5, 6 or 8 bits, found {}", bits);
  return Quantization::ggml(fmt::format("Q{}_K", bits));
}

}  // namespace bitlens
