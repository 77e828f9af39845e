#include "families/towers/towers.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text/strings.h"
#include "checkpoint/gguf/gguf_checkpoint.h"

namespace bitlens {

VisionSpec describe_gemma3_tower(const TowerSource& source);
VisionSpec describe_gemma4_tower(const TowerSource& source);
VisionSpec describe_gemma4_unified_tower(const TowerSource& source);
VisionSpec describe_idefics3_tower(const TowerSource& source);
VisionSpec describe_locateanything_tower(const TowerSource& source);
VisionSpec describe_qwen3_vl_tower(const TowerSource& source);

namespace {

struct TowerKind {
  std::string_view model_type;
  std::string_view projector_type;  ///< Of its mmproj. Empty: none is read.
  VisionSpec (*describe)(const TowerSource& source);
  std::vector<std::string_view> decoders;  ///< The families that its mmproj can belong to.
};

const std::vector<TowerKind>& tower_kinds() {
  static const std::vector<TowerKind> kinds = {
      {"gemma3", "gemma3", describe_gemma3_tower, {"gemma3"}},
      {"gemma4", "gemma4v", describe_gemma4_tower, {"gemma4"}},
      {"gemma4_unified", "gemma4uv", describe_gemma4_unified_tower, {"gemma4", "gemma4_unified"}},
      {"idefics3", "idefics3", describe_idefics3_tower, {"llama"}},
      {"locateanything", "", describe_locateanything_tower},
      {"qwen3_5", "", describe_qwen3_vl_tower},
      {"qwen3_5_moe", "", describe_qwen3_vl_tower},
      {"qwen3_vl",
       "qwen3vl_merger",
       describe_qwen3_vl_tower,
       {"qwen3_vl", "qwen3_vl_moe", "qwen3_5", "qwen3_5_moe"}},
      {"qwen3_vl_moe", "", describe_qwen3_vl_tower},
      {"smolvlm", "", describe_idefics3_tower},
  };
  return kinds;
}

/// An mmproj's keys after "clip.vision.", and their places among transformers' settings.
constexpr std::pair<const char*, const char*> kMmprojKeys[] = {
    {"image_size", "/vision/image_size"},
    {"patch_size", "/vision/patch_size"},
    {"embedding_length", "/vision/hidden_size"},
    {"block_count", "/vision/num_hidden_layers"},
    {"attention.head_count", "/vision/num_attention_heads"},
    {"attention.head_count_kv", "/vision/num_key_value_heads"},
    {"attention.layer_norm_epsilon", "/vision/layer_norm_eps"},
    {"attention.layer_norm_epsilon", "/vision/rms_norm_eps"},
    {"spatial_merge_size", "/vision/spatial_merge_size"},
    {"projector.scale_factor", "/model/scale_factor"},
    {"image_mean", "/processor/image_mean"},
    {"image_std", "/processor/image_std"},
    {"image_min_pixels", "/processor/min_pixels"},
    {"image_max_pixels", "/processor/max_pixels"},
    {"preproc_image_size", "/processor/size/longest_edge"},
};

bool is_for_audio(std::string_view name) {
  return name.starts_with("a.") || name.starts_with("mm.a.") ||
         name.substr(0, name.find('.')).find("audio") != std::string_view::npos;
}

void add_tower_tensor(std::string_view name, const StoredTensor& tensor, StoredTensors& tensors) {
  if (is_for_audio(name)) return;
  for (const std::string_view wrapper :
       {"v.", "visual.", "vision_tower.", "vision_model.", "encoder."}) {
    if (name.starts_with(wrapper)) name.remove_prefix(wrapper.size());
  }
  const auto [place, is_new] = tensors.emplace(replace_substrings(name, ".linear.", "."), tensor);
  if (!is_new) fail("tensors {} and {} name one weight", tensor.name, place->second.name);
}

TowerSource read_mmproj(const RawCheckpoint& raw) {
  const Config keys(raw.metadata);
  if (keys.text("general.architecture", "") != "clip") fail("it is no mmproj file");
  if (!keys.flag("clip.has_vision_encoder", true))
    fail("it is for audio, and only pictures are supported");
  TowerSource source;
  source.kind = keys.text("clip.vision.projector_type", keys.text("clip.projector_type", ""));
  source.checkpoint = {.path = raw.path, .format = raw.format, .naming = raw.naming};
  for (const auto& [name, tensor] : raw.tensors)
    add_tower_tensor(name, tensor, source.checkpoint.tensors);

  Json settings = {{"processor", {{"do_normalize", true}}}};
  for (const auto& [key, place] : kMmprojKeys) {
    const JsonField value = keys.find(fmt::format("clip.vision.{}", key));
    if (value.present()) settings[Json::json_pointer(place)] = value.json();
  }
  if (keys.flag("clip.use_silu", false)) settings["vision"]["hidden_act"] = "silu";
  const Config read(settings);
  source.checkpoint.config = read.section("vision");
  source.model = read.section("model");
  source.processor = read.section("processor");
  // Some converters wrote a wrong feed_forward_length.
  if (const ModuleName up{"", "blk.0.ffn_up"}; source.find(up) != nullptr) {
    const bool is_exchanged = source.extent(up, 1) != source.checkpoint.config.size("hidden_size");
    source.checkpoint.config = source.checkpoint.config.with(
        "intermediate_size", static_cast<double>(source.extent(up, is_exchanged ? 1 : 0)));
  }
  return source;
}

Config read_settings_file(const std::filesystem::path& path) {
  const JsonField file = read_optional_json_file(path);
  return file.present() ? Config(file.json()) : Config();
}

TowerSource read_tower_in(const Checkpoint& model) {
  if (model.naming == Checkpoint::Naming::gguf)
    fail(
        "a GGUF model sees only with its mmproj file, and none beside it is named for it; name one "
        "with --mmproj");
  if (!model.config.is_section("vision_config")) fail("this model takes only text");
  TowerSource source;
  source.kind = model.outer_type;
  source.model = model.config;
  source.checkpoint = {
      .path = model.path, .format = model.format, .config = model.config.section("vision_config")};
  for (const auto& [name, tensor] : model.tensors) {
    if (model.encoder_prefixes.contains(std::string_view(name).substr(0, name.find('.'))))
      add_tower_tensor(name, tensor, source.checkpoint.tensors);
  }
  if (source.checkpoint.tensors.empty()) fail("its vision tower was left out of this checkpoint");
  const std::filesystem::path folder = model.path;
  const Config whole = read_settings_file(folder / "processor_config.json");
  source.processor = whole.section("image_processor")
                         .over(read_settings_file(folder / "preprocessor_config.json"))
                         .over(whole);
  return source;
}

}  // namespace

TowerSource open_tower(const Checkpoint& model, const std::filesystem::path& mmproj) {
  TowerSource source;
  if (mmproj.empty()) {
    source = with_context(model.path, [&] { return read_tower_in(model); });
  } else {
    const RawCheckpoint raw = read_gguf_checkpoint(mmproj);
    source = with_context(raw.path, [&] { return read_mmproj(raw); });
  }
  source.checkpoint.has_conv1d_order = true;  // No converter transposes a tower's.
  return source;
}

VisionSpec describe_tower(TowerSource source, const ModelSpec& decoder, int64_t most_tokens) {
  constexpr int64_t kNoLimit = 1 << 24;
  source.text_width = decoder.width();
  source.most_tokens = most_tokens > 0 ? std::min(most_tokens, kNoLimit) : kNoLimit;
  return with_context(source.checkpoint.path, [&] {
    std::vector<std::string_view> known;
    for (const TowerKind& kind : tower_kinds()) {
      const std::string_view name = source.is_gguf() ? kind.projector_type : kind.model_type;
      if (name.empty()) continue;
      known.push_back(name);
      if (name != source.kind) continue;
      if (source.is_gguf() && std::ranges::count(kind.decoders, decoder.family) == 0)
        fail("it is the mmproj of a {} model, and not of a {} one", kind.decoders[0],
             decoder.family);
      VisionSpec spec = with_context("the vision tower", [&] { return kind.describe(source); });
      spec.tower.family = fmt::format("{} vision", kind.model_type);
      return spec;
    }
    fail("pictures are not supported for \"{}\"; expected one of {}", source.kind,
         fmt::join(known, ", "));
  });
}

}  // namespace bitlens
