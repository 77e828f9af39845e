// The tensors of an MLX checkpoint, under the names that mlx-lm's models have for them.

#include <nlohmann/json.hpp>

#include "base/text/strings.h"
#include "families/registry.h"
#include "families/safetensors.h"
#include "quantize/writers.h"

namespace bitlens {
namespace {

std::string mlx_name(const ModuleName& module, const MlxTraits& traits, bool is_multimodal) {
  std::string name = (module.transformers == "lm_head" ? "" : "model.") + module.transformers;
  for (const auto& [from, to] : traits.renamings) name = replace_substrings(name, from, to);
  name = replace_substrings(name, "experts.0.", "switch_mlp.");
  return (is_multimodal ? "language_model." : "") + name;
}

Piece affine_piece(const std::string& module, const std::vector<int64_t>& shape,
                   const StoredMatrixPtr& source, const Quantization& to) {
  const auto with_columns = [&](int64_t columns) {
    std::vector<int64_t> narrower = shape;
    narrower.back() = columns;
    return narrower;
  };
  const int64_t words = source->columns() * to.bits / 32;
  const int64_t groups = source->columns() / to.group;
  const DType dtype = source->layout().dtype;
  const auto per_group = [&](const char* suffix, uint32_t* Fields::*field) {
    return OutputTensor{module + suffix, source->encoding(), with_columns(groups),
                        groups * size_of(dtype), pack_patterns(field, groups, dtype)};
  };
  const OutputTensor codes{module + ".weight", "U32", with_columns(words), 4 * words,
                           pack_bit_stream(source->columns(), to.bits)};
  return {quantize(source, to),
          {codes, per_group(".scales", &Fields::scales), per_group(".biases", &Fields::offsets)}};
}

/// As mlx-vlm's converter does, it stays unquantized, and the patches' kernel gets its channels
/// last.
void add_tower_pieces(const Source& source, const VisionSpec& vision, std::vector<Piece>& pieces) {
  const std::string kernel = vision.tower.embedding.projection.name.transformers + ".weight";
  for (const auto& [own_name, tensor] : source.tower_checkpoint.tensors) {
    if (!tensor.matrix) continue;
    const std::string name(without_wrappers(tensor.name));
    std::vector<int64_t> shape = tensor.shape;
    if (own_name != kernel || vision.pixels.has_channel_last) {
      pieces.push_back(Piece::dense(name, shape, tensor.matrix));
      continue;
    }
    std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
    PixelFormat turned = vision.pixels;
    turned.has_channel_last = true;
    pieces.push_back(Piece::floats(
        name, shape, reorder_kernel(tensor.matrix->decode(), vision.pixels, turned, 0)));
  }
}

/// mlx-lm reads some settings only as transformers 4 spelled them, and would take its defaults.
void add_older_spellings(OrderedJson& config, const MlxTraits& traits) {
  const auto copy = [&](const OrderedJson& from, const char* name, const char* older) {
    if (from.contains(name) && !config.contains(older)) config[older] = OrderedJson(from[name]);
  };
  OrderedJson rope = config.value("rope_parameters", OrderedJson());
  if (rope.contains("sliding_attention"))
    copy(rope["sliding_attention"], "rope_theta", "rope_local_base_freq");
  if (rope.contains("full_attention")) rope = OrderedJson(rope["full_attention"]);
  copy(rope, "rope_theta", traits.rope_theta_key);
  copy(rope, "partial_rotary_factor", traits.rotary_factor_key);
  if (rope.contains("rope_type") && rope["rope_type"] != "default") {
    rope["type"] = OrderedJson(rope["rope_type"]);
    rope.erase("rope_theta");
    copy({{"scaling", rope}}, "scaling", "rope_scaling");
  }
  copy(config, "num_local_experts", "num_experts");
  copy(config, "_sliding_window_pattern", "sliding_window_pattern");
}

}  // namespace

std::vector<Piece> plan_mlx(const Source& source, OrderedJson& config) {
  const MlxTraits& traits = family_named(source.spec.family).mlx;
  const auto renamed = [&](std::string name) {
    if (!source.vision) return name;
    for (const auto& [from, to] : source.vision->mlx_renamings)
      name = replace_substrings(name, from, to);
    return name;
  };
  const auto name_of = [&](const ModuleName& module) {
    return renamed(mlx_name(module, traits, config.contains("text_config")));
  };
  const Preset& preset = source.recipe.preset();
  OrderedJson settings = {{"group_size", preset.group}, {"bits", preset.bits}, {"mode", "affine"}};
  std::vector<Piece> pieces;
  for (const MatrixGroup& group : source.groups) {
    const std::string module = name_of(group.first().name);
    const StoredMatrixPtr matrix = source.as_in_transformers(group);
    const std::vector<int64_t> shape = group.shape();

    const Quantization to = source.quantization_of(group);
    pieces.push_back(to.is_none() ? Piece::dense(module + ".weight", shape, matrix)
                                  : affine_piece(module, shape, matrix, to));
    if (!to.is_none() && (to.bits != preset.bits || to.group != preset.group))
      settings[module] = {{"group_size", to.group}, {"bits", to.bits}};
    if (!group.first().has_bias) continue;
    const StoredTensor& bias = *source.pool.find(group.first().name, ".bias");
    pieces.push_back(Piece::dense(module + ".bias", bias.shape, bias.matrix));
  }
  for (const Source::Small& small : source.small_tensors()) {
    std::vector<int64_t> shape = small.tensor.shape;
    if (shape.size() == 3) shape = {shape[0], shape[1] * shape[2], 1};  // A convolution.
    const std::string_view suffix = small.tensor.name.ends_with(small.suffix) ? small.suffix : "";
    pieces.push_back(Piece::dense(name_of(small.name).append(suffix), shape, small.tensor.matrix));
  }
  const size_t text_pieces = pieces.size();
  if (source.vision) add_tower_pieces(source, *source.vision, pieces);
  for (Piece& piece : std::span(pieces).subspan(text_pieces))
    piece.tensors[0].name = renamed(piece.tensors[0].name);
  const bool is_nested = config.contains("text_config") && config["text_config"].is_object();
  if (traits.reads_older_config)
    add_older_spellings(is_nested ? config["text_config"] : config, traits);
  config["quantization"] = settings;
  config["quantization_config"] = settings;
  return pieces;
}

}  // namespace bitlens
