#include "families/registry.h"

#include <fmt/format.h>

#include "base/error.h"

namespace bitlens {
namespace {

constexpr Family kFamilies[] = {
    {"gpt2", describe_gpt2},
    {"llama", describe_llama},
    {"qwen2", describe_qwen2},
    {"qwen3", describe_qwen3},
};

const Family& find_family(const std::string& name) {
  std::vector<std::string_view> known;
  for (const Family& family : kFamilies) {
    if (family.name == name) return family;
    known.push_back(family.name);
  }
  fail("unknown model family \"{}\"; expected one of {}", name, fmt::join(known, ", "));
}

}  // namespace

std::span<const Family> families() { return kFamilies; }

ModelSpec describe_model(const Checkpoint& checkpoint) {
  return with_context(checkpoint.path, [&] {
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
