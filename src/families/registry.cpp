#include "families/registry.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"

namespace bitlens {
namespace {

constexpr Family kFamilies[] = {
    {"cohere2", describe_cohere2},
    {"cohere2_moe", describe_cohere2_moe},
    {"gemma", describe_gemma},
    {"gemma2", describe_gemma2},
    {"gemma3", describe_gemma3},
    {"gemma4", describe_gemma4},
    {"gpt2", describe_gpt2},
    {"gpt_neox", describe_gpt_neox},
    {"helium", describe_helium},
    {"internlm3", describe_internlm3},
    {"jamba", describe_jamba},
    {"llama", describe_llama},
    {"mistral", describe_mistral},
    {"mixtral", describe_mixtral},
    {"phi3", describe_phi3},
    {"qwen2", describe_qwen2},
    {"qwen3", describe_qwen3},
    {"qwen3_moe", describe_qwen3_moe},
    {"qwen3_vl", describe_qwen3_vl},
    {"qwen3_vl_moe", describe_qwen3_vl_moe},
    {"starcoder2", describe_starcoder2},
};

const Family& find_family(const std::string& name) {
  std::vector<std::string_view> known;
  for (const Family& family : kFamilies) {
    if (name == family.name || name == std::string(family.name) + "_text") return family;
    known.push_back(family.name);
  }
  fail("unknown model family \"{}\"; expected one of {}", name, fmt::join(known, ", "));
}

}  // namespace

std::span<const Family> families() { return kFamilies; }

ModelSpec describe_model(const Checkpoint& checkpoint) {
  return with_context(checkpoint.path, [&] {
    if (!checkpoint.not_a_model.empty()) fail("not a language model: {}", checkpoint.not_a_model);
    const Family& family = find_family(checkpoint.config.text("model_type"));
    const std::vector<std::string> unknown = checkpoint.config.texts("unknown_settings");
    if (!unknown.empty()) {
      fail("unknown settings may change the mathematics: {}", fmt::join(unknown, ", "));
    }
    ModelSpec spec = family.describe(checkpoint.config);
    spec.family = family.name;
    return spec;
  });
}

}  // namespace bitlens
