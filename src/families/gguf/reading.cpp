#include "families/gguf/reading.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/limits.h"
#include "checkpoint/containers/gguf_metadata.h"
#include "checkpoint/gguf/gguf_checkpoint.h"
#include "families/gguf/attention_rows.h"
#include "families/gguf/keys.h"
#include "families/registry.h"

namespace bitlens {
namespace {

/// The keys that are understood in a file: its architecture's first, and then those that other
/// families lend, whose settings it does not use.
std::vector<GgufKey> readable_keys(const GgufTraits& traits) {
  std::vector<GgufKey> keys = gguf_keys(traits);
  for (const Family& other : families()) {
    if (other.gguf.lends_keys)
      keys.insert(keys.end(), other.gguf.keys.begin(), other.gguf.keys.end());
  }
  return keys;
}

/// Whether this value of a key asks for what bitlens does anyway.
bool is_usual_value(std::string_view key, const Json& value) {
  if (key == "rope.scaling.yarn_ext_factor" || key == "rope.scaling.extrapolation_factor")
    return value == 1;  // YaRN in full.
  if (key == "attention.causal") return value == true;
  if (key == "tensor_data_layout") return value == "reference" || value == "Meta AI original pth";
  return false;
}

/// Ollama keeps a model's encoders in the same file.
bool describes_encoder(std::string_view key) {
  return key.starts_with("vision.") || key.starts_with("audio.") || key.starts_with("mm.");
}

void translate_key(const std::vector<GgufKey>& keys, std::string_view name, const Json& value,
                   Json& config) {
  const auto key = std::ranges::find(keys, name, &GgufKey::name);
  if (key == keys.end()) {
    if (!is_usual_value(name, value) && !describes_encoder(name))
      config["unknown_settings"].push_back(name);
    return;
  }
  if (key->setting.empty()) return;
  if (value.size() > kMostLayers)
    fail("{}: expected at most {} layers, found {}", name, kMostLayers, value.size());
  config[Json::json_pointer(std::string(key->setting))] = value;
}

void complete_rope_scaling(Json& rope, const StoredTensors& tensors) {
  // Converters write these for settings that a config lacks.
  for (const char* key : {"factor", "beta_fast", "beta_slow"}) {
    if (rope.value(key, Json()) == 0) rope.erase(key);
  }
  if (rope.value("rope_type", Json()) == Json(Json::value_t::string)) rope.erase("rope_type");
  if (rope.contains("factor") && !rope.contains("rope_type")) rope["rope_type"] = "linear";
  if (rope.value("rope_type", Json()) == "none") rope["rope_type"] = "default";

  // Divisors for the angle of each pair are the only record of Llama 3's scaling and of LongRoPE.
  for (const auto& [tensor, key] : {std::pair("rope_freqs.weight", "frequency_divisors"),
                                    std::pair("rope_factors_short.weight", "short_factor"),
                                    std::pair("rope_factors_long.weight", "long_factor")}) {
    const auto divisors = tensors.find(tensor);
    if (divisors == tensors.end()) continue;
    const StoredMatrix& matrix = *divisors->second.matrix;
    if (static_cast<size_t>(matrix.rows() * matrix.columns()) > kWidestHead)
      fail("tensor {}: it is larger than the widest head, of {}", tensor, kWidestHead);
    rope[key] = matrix.decode();
  }
  if (rope.contains("long_factor")) rope["rope_type"] = "longrope";
}

/// Moves the settings that are lists, one item a layer, to where transformers has them.
void translate_layer_lists(Json& config, const StoredTensors& tensors) {
  if (config.value("sliding_window", Json()) == 0) config["sliding_window"] = nullptr;
  if (config.value("sliding_window_pattern", Json()).is_array()) {
    for (const Json& slides : config["sliding_window_pattern"]) {
      const bool is_set = slides.is_boolean() ? slides.get<bool>() : slides != 0;
      config["layer_types"].push_back(is_set ? "sliding_attention" : "full_attention");
    }
    config.erase("sliding_window_pattern");
  }
  for (const char* key : {"num_attention_heads", "num_key_value_heads", "intermediate_size"}) {
    const Json list = config.value(key, Json());
    if (!list.is_array()) continue;
    config.erase(key);
    for (size_t layer = 0; layer < list.size(); ++layer)
      config["per_layer_config"][std::to_string(layer)][key] = list[layer];
  }
  for (int64_t layer = 0; tensors.contains(fmt::format("blk.{}.attn_norm.weight", layer));
       ++layer) {
    const bool has_router = tensors.contains(fmt::format("blk.{}.ffn_gate_inp.weight", layer));
    config["mlp_layer_types"].push_back(has_router ? "sparse" : "dense");
  }
}

/// Adds the settings that only the tensors record.
void infer_from_tensors(Json& config, const StoredTensors& tensors) {
  const auto embedding = tensors.find("token_embd.weight");
  if (embedding != tensors.end() && embedding->second.shape.size() == 2)
    config["vocab_size"] = embedding->second.shape[0];
  config["tie_word_embeddings"] = !tensors.contains("output.weight");
  config["attention_bias"] = tensors.contains("blk.0.attn_output.bias");
  config["mlp_bias"] = tensors.contains("blk.0.ffn_down.bias");
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with("blk.") && name.ends_with(".ffn_down_exps.weight") &&
        tensor.shape.size() == 3)
      config.emplace("moe_intermediate_size", tensor.shape[2]);
  }
}

/// A file's keys and tensors, as llama.cpp's converter would have written them.
GgufContents restated_contents(const Json& metadata, const Family& family, StoredTensors& tensors) {
  GgufContents file{.architecture = metadata.at("general.architecture").get<std::string>(),
                    .is_by_ollama = is_written_by_ollama(metadata),
                    .tensors = tensors};
  const std::string prefix = file.architecture + ".";
  for (const auto& item : metadata.items()) {
    if (item.key().starts_with(prefix)) {
      file.keys[item.key().substr(prefix.size())] = item.value();
    } else if (item.key().starts_with("prism.hadamard.")) {  // The stored weights are rotated.
      file.keys[item.key()] = item.value();
    }
  }
  if (family.gguf.restate != nullptr) family.gguf.restate(file);
  return file;
}

/// Restates GGUF's metadata as transformers' config.json would.
Json translate_metadata(const GgufContents& file, const Family& family) {
  const StoredTensors& tensors = file.tensors;
  Json config = {{"model_type", family.name}, {"rope_parameters", Json::object()}};
  const std::vector<GgufKey> keys = readable_keys(family.gguf);
  for (const auto& item : file.keys.items()) translate_key(keys, item.key(), item.value(), config);
  if (file.is_by_ollama && file.keys.value("rope.scaling.type", Json()) == "yarn" &&
      !file.keys.contains("rope.scaling.original_context_length")) {
    fail("YaRN needs rope.scaling.original_context_length, which Ollama's converter left out");
  }
  complete_rope_scaling(config["rope_parameters"], tensors);
  translate_layer_lists(config, tensors);
  infer_from_tensors(config, tensors);

  Json complete = parse_json(family.gguf.defaults);
  complete.update(config);
  if (family.gguf.complete_config != nullptr) family.gguf.complete_config(complete, tensors);
  return complete;
}

/// Of the families that share an architecture, names the one that `config` describes.
Config with_recognized_family(const Config& config, std::string_view architecture) {
  for (const Family& family : families()) {
    const GgufTraits& traits = family.gguf;
    if (traits.written_as == architecture && traits.recognizes != nullptr &&
        traits.recognizes(config))
      return Config(Json{{"model_type", family.name}}).over(config);
  }
  return config;
}

}  // namespace

Checkpoint translate_gguf(RawCheckpoint raw) {
  Checkpoint checkpoint{.path = std::move(raw.path),
                        .format = std::move(raw.format),
                        .not_a_model = std::move(raw.not_a_model),
                        .naming = Checkpoint::Naming::gguf,
                        .tensors = std::move(raw.tensors)};
  if (!checkpoint.not_a_model.empty()) return checkpoint;

  // The tensors of an unknown architecture can still be listed and multiplied.
  const auto architecture = raw.metadata.at("general.architecture").get<std::string>();
  const Family* known = find_gguf_family(architecture);
  const Family family = known != nullptr ? *known : Family{.name = architecture};
  with_context(checkpoint.path, [&] {
    const GgufContents file = restated_contents(raw.metadata, family, checkpoint.tensors);
    if (!family.gguf.has_fused_qkv) separate_qkv(checkpoint.tensors);
    const Config config(translate_metadata(file, family));
    checkpoint.config = with_recognized_family(config, architecture);
    if (family.gguf.permutes_qk) unpermute_qk(checkpoint.config, checkpoint.tensors);
  });
  return checkpoint;
}

Checkpoint open_gguf_checkpoint(const std::filesystem::path& file) {
  return translate_gguf(read_gguf_checkpoint(file));
}

}  // namespace bitlens
