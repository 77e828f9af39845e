#include "families/gguf/writing.h"

#include "base/error.h"
#include "base/log.h"
#include "families/gguf/keys.h"
#include "families/registry.h"
#include "model/rotations.h"

namespace bitlens {
namespace {

/// What the unscaled frequencies of `base` must be divided by to give `frequencies`.
std::vector<float> divisors_giving(const std::vector<float>& frequencies, float base) {
  constexpr float kNoTurning = 1e30F;
  std::vector<float> divisors = rope_frequencies(base, std::ssize(frequencies));
  for (size_t pair = 0; pair < divisors.size(); ++pair)
    divisors[pair] = frequencies[pair] > 0 ? divisors[pair] / frequencies[pair] : kNoTurning;
  return divisors;
}

void check_llama_cpp_runs(const ModelOutline& model, const GgufTraits& traits) {
  if (traits.why_unwritable != nullptr) {
    if (const std::string_view why = traits.why_unwritable(model); !why.empty()) fail("{}", why);
  }
  const int64_t window = model.sliding->window;
  if (traits.window_is_ignored && window > 0 && window < model.spec.trained_context) {
    log(LogLevel::warning,
        "llama.cpp ignores this family's window, so it will differ beyond {} tokens", window);
  }
}

}  // namespace

const Family& written_in_gguf_as(const ModelSpec& spec) {
  const Family& family = family_named(spec.family);
  return family.gguf.written_as.empty() ? family : *find_gguf_family(family.gguf.written_as);
}

GgufDescription describe_in_gguf(const ModelSpec& spec) {
  const Family& family = written_in_gguf_as(spec);
  const ModelOutline model(spec);
  check_llama_cpp_runs(model, family.gguf);

  GgufDescription description;
  const std::string architecture(family.gguf_architecture());
  description.metadata["general.architecture"] = architecture;
  for (const GgufKey& key : gguf_keys(family.gguf)) {
    if (key.value != nullptr)
      description.metadata[fmt::format("{}.{}", architecture, key.name)] = key.value(model);
  }
  if (family.gguf.rope_divisors == nullptr) return description;
  for (const auto& [tensor, frequencies] : family.gguf.rope_divisors(model))
    description.tensors.emplace_back(tensor, divisors_giving(frequencies, model.rope.base));
  return description;
}

}  // namespace bitlens
