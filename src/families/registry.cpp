#include "families/registry.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "checkpoint/raw_checkpoint.h"
#include "families/gguf/reading.h"
#include "families/safetensors.h"
#include "families/settings.h"

// Each NAME here has a function NAME_family() in its own file.
#define BITLENS_EACH_FAMILY(APPLY) \
  APPLY(bert)                      \
  APPLY(cohere2)                   \
  APPLY(cohere2_moe)               \
  APPLY(deepseek_v3)               \
  APPLY(distilbert)                \
  APPLY(gemma)                     \
  APPLY(gemma2)                    \
  APPLY(gemma3)                    \
  APPLY(gemma4)                    \
  APPLY(gemma4_unified)            \
  APPLY(glm4_moe)                  \
  APPLY(glm4_moe_lite)             \
  APPLY(gpt2)                      \
  APPLY(gpt_neox)                  \
  APPLY(gpt_oss)                   \
  APPLY(granite)                   \
  APPLY(granitemoehybrid)          \
  APPLY(helium)                    \
  APPLY(internlm3)                 \
  APPLY(jamba)                     \
  APPLY(lfm2)                      \
  APPLY(lfm2_moe)                  \
  APPLY(llama)                     \
  APPLY(ministral)                 \
  APPLY(ministral3)                \
  APPLY(mistral)                   \
  APPLY(mixtral)                   \
  APPLY(nemotron_h)                \
  APPLY(olmo3)                     \
  APPLY(phi3)                      \
  APPLY(qwen2)                     \
  APPLY(qwen3)                     \
  APPLY(qwen3_5)                   \
  APPLY(qwen3_5_moe)               \
  APPLY(qwen3_moe)                 \
  APPLY(qwen3_next)                \
  APPLY(qwen3_vl)                  \
  APPLY(qwen3_vl_moe)              \
  APPLY(roberta)                   \
  APPLY(smollm3)                   \
  APPLY(starcoder2)                \
  APPLY(xlm_roberta)

namespace bitlens {

#define BITLENS_DECLARE_FAMILY(name) Family name##_family();
BITLENS_EACH_FAMILY(BITLENS_DECLARE_FAMILY)

std::span<const Family> families() {
#define BITLENS_LIST_FAMILY(name) name##_family(),
  static const std::vector<Family> all = {BITLENS_EACH_FAMILY(BITLENS_LIST_FAMILY)};
  return all;
}

const Family* find_family(std::string_view model_type) {
  for (const Family& family : families()) {
    if (model_type == family.name || model_type == std::string(family.name) + "_text")
      return &family;
  }
  return nullptr;
}

const Family& family_named(std::string_view model_type) {
  if (const Family* family = find_family(model_type)) return *family;
  std::vector<std::string_view> known;
  for (const Family& family : families()) known.push_back(family.name);
  fail("unknown model family \"{}\"; expected one of {}", model_type, fmt::join(known, ", "));
}

const Family* find_gguf_family(std::string_view architecture) {
  for (const Family& family : families()) {
    if (architecture == family.gguf_architecture() ||
        std::ranges::count(family.gguf.other_architectures, architecture) > 0)
      return &family;
  }
  return nullptr;
}

Checkpoint open_checkpoint(const std::filesystem::path& path) {
  RawCheckpoint raw = read_checkpoint(path);
  const bool is_gguf = raw.naming == Checkpoint::Naming::gguf;
  Checkpoint checkpoint = (is_gguf ? translate_gguf : translate_safetensors)(std::move(raw));
  // GGUF's three prefixes, and then transformers' usual ones.
  checkpoint.encoder_prefixes = {
      "a", "mm", "v", "audio_tower", "multi_modal_projector", "vision_model", "vision_tower"};
  for (const Family& family : families())
    checkpoint.encoder_prefixes.insert(family.wrappers.encoders.begin(),
                                       family.wrappers.encoders.end());
  return checkpoint;
}

ModelSpec describe_model(const Checkpoint& checkpoint) {
  return with_context(checkpoint.path, [&] {
    if (!checkpoint.not_a_model.empty()) fail("not a language model: {}", checkpoint.not_a_model);
    const Family& family = family_named(checkpoint.config.text("model_type"));
    const std::vector<std::string> unknown = checkpoint.config.texts("unknown_settings");
    if (!unknown.empty()) {
      fail("unknown settings may change the mathematics: {}", fmt::join(unknown, ", "));
    }
    if (!checkpoint.config.flag("is_causal", true))
      fail("is_causal is false, and attention that looks both ways is not supported");
    const Config config = checkpoint.config.noting_reads();
    ModelSpec spec = family.describe(config);
    if (checkpoint.naming != Checkpoint::Naming::gguf) refuse_unread_settings(config, spec);
    spec.family = family.name;
    return spec;
  });
}

}  // namespace bitlens
