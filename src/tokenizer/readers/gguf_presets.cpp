#include "tokenizer/readers/gguf_presets.h"

#include <algorithm>

namespace bitlens {
namespace {

constexpr std::string_view kLlama3Split =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view kQwen2Split =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view kQwen35Split =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view kTekkenSplit =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view kGpt4oSplit =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

}  // namespace

std::vector<PreTokenizer> GgufPreset::steps() const {
  std::vector<PreTokenizer> made;
  made.reserve(splits.size() + 1);
  for (const std::string_view split : splits) made.push_back(split_step(Pattern::regex(split)));
  made.push_back(byte_alphabet_step());
  return made;
}

const std::vector<GgufPreset>& gguf_presets() {
  static const std::vector<GgufPreset> presets = {
      {.names = {"gpt-2", "phi-2", "mpt", "olmo", "trillion"}, .splits = {kGpt2Split}},
      {.names = {"starcoder", "refact", "command-r", "smollm", "minerva-7b"},
       .splits = {R"(\p{N})", kGpt2Split}},
      {.names = {"llama-bpe", "llama3", "llama-v3", "falcon3"},
       .splits = {kLlama3Split},
       .whole_words = true,
       .adds_bos = true},
      {.names = {"dbrx", "smaug-bpe"}, .splits = {kLlama3Split}},
      {.names = {"qwen2", "deepseek-r1-qwen", "stablelm2", "megrez"}, .splits = {kQwen2Split}},
      {.names = {"deepseek-coder"},
       .splits = {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)",
                  R"([\x{800}-\x{9fa5}\x{ac00}-\x{d7ff}]+)", R"(\p{N})"}},
      {.names = {"qwen35"}, .splits = {kQwen35Split}},
      {.names = {"tekken", "pixtral"},
       .splits = {kTekkenSplit},
       .whole_words = true,
       .adds_bos = true},
      {.names = {"gpt-4o", "llama4"}, .splits = {kGpt4oSplit}},
      {.names = {"tiny_aya", "cohere2moe"}, .splits = {kThousandsSplit, kGpt4oSplit}},
      {.names = {"default"},
       .splits = {R"([\p{P}$+<=>^~|]+)", kGpt2Split, R"(\p{N}+)", "[0-9][0-9][0-9]"}},
  };
  return presets;
}

const GgufPreset* find_gguf_preset(std::string_view name) {
  for (const GgufPreset& preset : gguf_presets()) {
    if (std::ranges::find(preset.names, name) != preset.names.end()) return &preset;
  }
  return nullptr;
}

}  // namespace bitlens
