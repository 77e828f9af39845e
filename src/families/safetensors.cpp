#include "families/safetensors.h"

#include <algorithm>

#include "base/error.h"
#include "checkpoint/safetensors/safetensors_checkpoint.h"
#include "families/registry.h"

namespace bitlens {
namespace {

std::vector<std::string_view> all_wrapper_prefixes() {
  std::vector<std::string_view> prefixes = {"model.", "language_model.", "transformer."};
  for (const Family& family : families())
    prefixes.insert(prefixes.end(), family.wrappers.prefixes.begin(),
                    family.wrappers.prefixes.end());
  return prefixes;
}

/// Whether any family lists the outermost `model_type` of config.json in `shells`.
bool is_listed_shell(const Json& config, std::vector<std::string_view> WrapperTraits::*shells) {
  const Json type = config.value("model_type", Json());
  return type.is_string() && std::ranges::any_of(families(), [&](const Family& family) {
           return std::ranges::count(family.wrappers.*shells, type.get<std::string>()) > 0;
         });
}

/// In transformers a shell owns the head, so its setting counts although its decoder's differs.
bool shell_ties_head(const Json& config) {
  return config.contains("text_config") &&
         Config(config).flag("tie_word_embeddings",
                             is_listed_shell(config, &WrapperTraits::tying_by_default));
}

/// Whether a stored head is other than a second copy of the embedding, judged by 16 of its rows.
bool has_own_head(const StoredTensors& tensors, std::string_view embedding_name) {
  const auto head = tensors.find("lm_head.weight");
  const auto embedding = tensors.find(embedding_name);
  if (head == tensors.end() || embedding == tensors.end() || !embedding->second.matrix)
    return false;
  if (!head->second.matrix || head->second.shape != embedding->second.shape) return true;
  std::vector<int64_t> sample(16);
  for (int64_t i = 0; i < std::ssize(sample); ++i)
    sample[i] = i * (head->second.matrix->rows() - 1) / 15;
  return select_rows(head->second.matrix, sample)->decode() !=
         select_rows(embedding->second.matrix, sample)->decode();
}

}  // namespace

std::string_view without_wrappers(std::string_view name) {
  static const std::vector<std::string_view> prefixes = all_wrapper_prefixes();
  for (size_t before = 0; before != name.size();) {
    before = name.size();
    for (const std::string_view prefix : prefixes) {
      if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
    }
  }
  return name;
}

Checkpoint translate_safetensors(RawCheckpoint raw) {
  Checkpoint checkpoint{.path = std::move(raw.path),
                        .format = std::move(raw.format),
                        .not_a_model = std::move(raw.not_a_model),
                        .config = flatten_config(raw.metadata)};
  with_context(checkpoint.path, [&] {
    for (const auto& [name, tensor] : raw.tensors) {
      const auto [place, is_new] = checkpoint.tensors.emplace(without_wrappers(name), tensor);
      if (!is_new) fail("tensors {} and {} name one weight", name, place->second.name);
    }
    if (raw.metadata.value("model_type", Json()).is_string())
      checkpoint.outer_type = raw.metadata["model_type"].get<std::string>();
    Config& config = checkpoint.config;
    const Family* family =
        config.is_text("model_type") ? find_family(config.text("model_type")) : nullptr;
    if (family == nullptr) return;
    const SafetensorsTraits& traits = family->safetensors;
    if (!checkpoint.tensors.contains("lm_head.weight") && shell_ties_head(raw.metadata))
      config = Config::parse(R"({"tie_word_embeddings": true})").over(config);
    // As in transformers and mlx-lm, a head that differs is used although the config ties it.
    if (!is_listed_shell(raw.metadata, &WrapperTraits::ignoring_stored_head) &&
        has_own_head(checkpoint.tensors, traits.embedding))
      config = Config::parse(R"({"tie_word_embeddings": false})").over(config);
    if (traits.after_reading != nullptr) traits.after_reading(checkpoint);
  });
  return checkpoint;
}

}  // namespace bitlens
