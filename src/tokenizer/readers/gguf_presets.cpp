#include "tokenizer/readers/gguf_presets.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "tokenizer/readers/splits.h"

namespace bitlens {
namespace {

constexpr std::string_view kLlama3Split =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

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

constexpr std::string_view kDigitTriples = R"(\p{N}{1,3})";

constexpr std::string_view kHanAndKana = R"([\x{4e00}-\x{9fa5}\x{3040}-\x{30ff}]+)";

constexpr std::string_view kDeepSeekIdeographs = R"([\x{800}-\x{9fa5}\x{ac00}-\x{d7ff}]+)";

/// The letters that have case, as DeepSeek LLM lists them.
constexpr std::string_view kDeepSeekLetters =
    R"(\s?[A-Za-z\x{b5}\x{c0}-\x{d6}\x{d8}-\x{f6}\x{f8}-\x{1ba}\x{1bc}-\x{1bf}\x{1c4}-\x{293})"
    R"(\x{295}-\x{2af}\x{370}-\x{373}\x{376}\x{377}\x{37b}-\x{37d}\x{37f}\x{386})"
    R"(\x{388}-\x{38a}\x{38c}\x{38e}-\x{3a1}\x{3a3}-\x{3f5}\x{3f7}-\x{481}\x{48a}-\x{52f})"
    R"(\x{531}-\x{556}\x{10a0}-\x{10c5}\x{13a0}-\x{13f5}\x{13f8}-\x{13fd}\x{1c90}-\x{1cba})"
    R"(\x{1cbd}-\x{1cbf}\x{1d00}-\x{1d2b}\x{1d6b}-\x{1d77}\x{1d79}-\x{1d9a}\x{1e00}-\x{1f15})"
    R"(\x{1f18}-\x{1f1d}\x{1f20}-\x{1f45}\x{1f48}-\x{1f4d}\x{1f50}-\x{1f57}\x{1f59})"
    R"(\x{1f5b}\x{1f5d}\x{1f5f}-\x{1f7d}\x{1f80}-\x{1fb4}\x{1fb6}-\x{1fbc}\x{1fbe})"
    R"(\x{1fc2}-\x{1fc4}\x{1fc6}-\x{1fcc}\x{1fd0}-\x{1fd3}\x{1fd6}-\x{1fdb}\x{1fe0}-\x{1fec})"
    R"(\x{1ff2}-\x{1ff4}\x{1ff6}-\x{1ffc}\x{2102}\x{2107}\x{210a}-\x{2113}\x{2115})"
    R"(\x{2119}-\x{211d}\x{2124}\x{2126}\x{2128}\x{212a}-\x{212d}\x{212f}-\x{2134})"
    R"(\x{2139}\x{213c}-\x{213f}\x{2145}-\x{2149}\x{214e}\x{2183}\x{2184}\x{2c00}-\x{2c7b})"
    R"(\x{2c7e}-\x{2ce4}\x{2ceb}-\x{2cee}\x{2cf2}\x{2cf3}\x{a640}-\x{a66d}\x{a680}-\x{a69b})"
    R"(\x{a722}-\x{a76f}\x{a771}-\x{a787}\x{a78b}-\x{a78e}\x{ab70}-\x{abbf}\x{fb00}-\x{fb06})"
    R"(\x{fb13}-\x{fb17}\x{ff21}-\x{ff3a}\x{ff41}-\x{ff5a}\x{10400}-\x{1044f}\x{104b0}-\x{104d3})"
    R"(\x{104d8}-\x{104fb}\x{10c80}-\x{10cb2}\x{10cc0}-\x{10cf2}\x{118a0}-\x{118df})"
    R"(\x{1e900}-\x{1e943}]+)";

constexpr std::string_view kDeepSeekPunctuation =
    R"(\s?[!-/:-~\x{ff01}-\x{ff0f}\x{ff1a}-\x{ff5e}\x{2018}-\x{201f}\x{3000}-\x{3002}]+)";

constexpr std::string_view kDeepSeek3Split =
    R"([!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)"
    R"(| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view kSeedCoderSplit =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}\r\n]+|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view kBloomSplit =
    R"( ?[^(\s|.,!?\x{2026}\x{3002}\x{ff0c}\x{3001}\x{964}\x{6d4}\x{60c})]+)";

constexpr std::string_view kYoutuScripts =
    R"([\x{ac00}-\x{d7a3}\x{3131}-\x{318e}]+|[\x{ff01}\x{2026}\x{201c}\x{201d}\x{2018})"
    R"(\x{2019}\x{2014}\x{ff1a}\x{ff1b}\x{ff0c}\x{3001}-\x{303f}\x{fe30}-\x{fe4f}]+)"
    R"(|[\x{3105}-\x{312f}]+|[\x{4e00}-\x{9fa5}\x{3040}-\x{30ff}]+)";

constexpr std::string_view kAfmoeScripts =
    R"([\x{4e00}-\x{9fff}\x{3400}-\x{4dbf}\x{8c48}-\x{faff}\x{3040}-\x{309f}\x{30a0}-\x{30ff})"
    R"(\x{ff65}-\x{ff9f}\x{2f00}-\x{2fdf}\x{e40}-\x{e7f}\x{e80}-\x{eff}\x{1780}-\x{17ff})"
    R"(\x{1000}-\x{109f}\x{aa60}-\x{aa7f}\x{a9e0}-\x{a9ff}\x{ac00}-\x{d7af}\x{1100}-\x{11ff}]+)";

/// Groups of three numerals, counted from the right. A group that follows a group needs no scan to
/// the number's end, which would be quadratic.
constexpr std::string_view kNumeralsFromTheRight =
    R"(\G(?<=\p{N})\p{N}{3}|\p{N}{1,3}(?=(?:\p{N}{3})*+(?!\p{N})))";

// Alternatives that the splits of rarer models are put together from.
constexpr std::string_view kContraction = R"((?i:'s|'t|'re|'ve|'m|'ll|'d))";
constexpr std::string_view kLetterRun = R"([^\r\n\p{L}\p{N}]?\p{L}+)";
constexpr std::string_view kSymbolRun = R"( ?[^\s\p{L}\p{N}]+[\r\n]*)";
constexpr std::string_view kSymbolRunWithSlashes = R"( ?[^\s\p{L}\p{N}]+[\r\n/]*)";
constexpr std::string_view kSpaceRun = R"(\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kUpperLetter = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
constexpr std::string_view kLowerLetter = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";

/// A regular expression that tries each of `alternatives` in turn.
std::string first_of(std::initializer_list<std::string_view> alternatives) {
  return fmt::format("{}", fmt::join(alternatives.begin(), alternatives.end(), "|"));
}

/// Matches a word that ends before its next capital. `guard` is a lookahead for each letter.
std::string cased_word(bool with_contraction, std::string_view guard = "") {
  const auto guarded = [&](std::string_view letter) {
    return fmt::format("(?:{}{})", guard, letter);
  };
  return fmt::format(R"({0}{1}*{2}+{3}|{0}{1}+{2}*{3})", R"([^\r\n\p{L}\p{N}]?)",
                     guarded(kUpperLetter), guarded(kLowerLetter),
                     with_contraction ? fmt::format("{}?", kContraction) : "");
}

/// The presets that are only read: older readers lack their names, or a short sample of text does
/// not tell them from a common one.
const std::vector<GgufPreset>& rare_gguf_presets() {
  static const std::string flint =
      first_of({cased_word(true), R"( ?[\p{P}\p{S}]+[\r\n]*)", kSpaceRun});
  static const std::string youtu =
      first_of({cased_word(true), R"(\p{N})", kSymbolRunWithSlashes, kSpaceRun});
  static const std::string tekken_thousands =
      first_of({cased_word(false), kNumeralsFromTheRight, kSymbolRunWithSlashes, kSpaceRun});
  static const std::string kimi = first_of({R"(\p{sc:Han}+)", cased_word(true, R"((?!\p{sc:Han}))"),
                                            kDigitTriples, kSymbolRun, kSpaceRun});
  static const std::string minicpm =
      first_of({kContraction, kLetterRun, R"(\p{N}+)", kSymbolRun, kSpaceRun});
  static const std::string ufakzeka = first_of({kLetterRun, R"(\p{N})", kSymbolRun, kSpaceRun});
  static const std::string horizon =
      first_of({kContraction, R"([^\r\n\p{L}\p{N}]?[\p{L}\p{M}\x{200c}\x{200d}]+)", kDigitTriples,
                kSymbolRun, kSpaceRun});
  static const std::string exaone =
      first_of({kContraction, R"([^\r\n\p{L}\p{N}]?\p{L}(?:\p{M}| ?\p{L})*+)", R"(\p{N})",
                R"( ?[^\s\p{L}\p{N}]+[\r\n/]?)", kSpaceRun});
  static const std::string jais = first_of(
      {kContraction, kLetterRun, kDigitTriples, kSymbolRun, R"(\s*[\r\n]+)",
       R"((?:\s{512}|\s{256}|\s{128}|\s{64}|\s{32}|\s{16}|\s{8}|\s{4}|\s{1,2})(?!\S)|\s)"});
  static const std::string spark =
      first_of({R"([!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)",
                R"( ?[\p{P}\p{S}]+|[\r\n]|\s+(?!\S)|\s+)"});

  static const std::vector<GgufPreset> presets = {
      {.names = {"afmoe"}, .splits = {kNumeralsFromTheRight, kAfmoeScripts, kDeepSeek3Split}},
      {.names = {"bloom", "poro-chat", "gpt3-finnish"}, .splits = {kBloomSplit}},
      {.names = {"chameleon"},
       .splits = {"<sentinel:[0-9]+>", "IMGIMG[A-I]{1,4}Z", R"([\t\n]|    |  )", R"(\p{N})",
                  R"([\p{P}!-/:-@\[-`{-~])", kGpt2Split},
       .adds_bos = true},
      {.names = {"exaone-moe"}, .splits = {exaone}},
      {.names = {"flint"}, .splits = {kDigitTriples, kHanAndKana, flint}},
      {.names = {"glm4", "glm5"}, .splits = {kLlama3Split}, .whole_words = true},
      {.names = {"inkling2", "granite-embed-multi-97m"},
       .splits = {kGpt4oSplit},
       .whole_words = true},
      {.names = {"jais-2"}, .splits = {jais}},
      {.names = {"k2-horizon"}, .splits = {horizon}},
      {.names = {"kimi-k2"}, .splits = {kimi}},
      {.names = {"laguna"}, .splits = {R"(\n+)", kQwen2Split}},
      {.names = {"minicpm5"}, .splits = {kDigitTriples, minicpm}, .whole_words = true},
      {.names = {"nemotron-3.5-embed"},
       .splits = {kTekkenSplit},
       .whole_words = true,
       .adds_bos = true,
       .dropped = R"((?<=[<\[])\x{200c})"},
      {.names = {"spark2_5"}, .splits = {kDigitTriples, kHanAndKana, spark, R"(\p{N})"}},
      {.names = {"superbpe"},
       .splits = {R"(\p{N}+)", R"(\G(?<=\d)\d{3}|\d{3}(?=(?:\d{3})*+(?!\d)))"}},
      {.names = {"tekken-num3"},
       .splits = {tekken_thousands},
       .whole_words = true,
       .adds_bos = true},
      {.names = {"ufakzeka"}, .splits = {ufakzeka}},
      {.names = {"viking"}, .splits = {kBloomSplit, R"(\p{N})"}},
      {.names = {"youtu"}, .splits = {kYoutuScripts, youtu}, .whole_words = true},
      {.names = {"zonos3"}, .splits = {R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S))"}},
  };
  return presets;
}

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
      {.names = {"gpt-2", "phi-2", "mpt", "olmo", "trillion", "a.x-4.0", "exaone4", "gigachat",
                 "granite-docling", "jais", "jina-de", "jina-es", "jina-v1-en", "jina-v2-code",
                 "jina-v2-de", "jina-v2-es", "mellum", "modern-bert", "roberta-bpe"},
       .splits = {kGpt2Split}},
      {.names = {"starcoder", "refact", "command-r", "smollm", "minerva-7b", "codeshell", "exaone",
                 "mellum2"},
       .splits = {R"(\p{N})", kGpt2Split}},
      {.names = {"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "jina-v5-nano", "lfm2",
                 "midm-2.0"},
       .splits = {kLlama3Split},
       .whole_words = true,
       .adds_bos = true},
      {.names = {"dbrx", "smaug-bpe", "chatglm-bpe"}, .splits = {kLlama3Split}},
      {.names = {"qwen2", "deepseek-r1-qwen", "stablelm2", "megrez", "bailingmoe", "bailingmoe2",
                 "domyn-edge", "f2llmv2", "grok-2", "hunyuan", "kormo", "llada-moe", "solar-open"},
       .splits = {kQwen2Split}},
      {.names = {"deepseek-coder"},
       .splits = {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", kDeepSeekIdeographs, R"(\p{N})"}},
      {.names = {"qwen35"}, .splits = {kQwen35Split}},
      {.names = {"tekken", "pixtral"},
       .splits = {kTekkenSplit},
       .whole_words = true,
       .adds_bos = true},
      {.names = {"gpt-4o", "llama4", "kanana2", "minimax-m2", "talkie"}, .splits = {kGpt4oSplit}},
      {.names = {"tiny_aya", "cohere2moe"}, .splits = {kThousandsSplit, kGpt4oSplit}},
      {.names = {"default"},
       .splits = {R"([\p{P}$+<=>^~|]+)", kGpt2Split, R"(\p{N}+)", "[0-9][0-9][0-9]"}},
      {.names = {"falcon"}, .splits = {R"([\p{P}$+<=>^~|`]+)", kGpt2Split, "[0-9][0-9][0-9]"}},
      {.names = {"deepseek-llm"},
       .splits = {R"([\r\n])", kDeepSeekLetters, kDeepSeekPunctuation, R"(\s++(*SKIP)$)",
                  kDeepSeekIdeographs, R"(\p{N}+)"}},
      {.names = {"deepseek-v3", "hunyuan-dense", "hy_v4", "joyai-llm"},
       .splits = {kDigitTriples, kHanAndKana, kDeepSeek3Split}},
      {.names = {"seed-coder"}, .splits = {kSeedCoderSplit}},
  };
  return presets;
}

const GgufPreset* find_gguf_preset(std::string_view name) {
  for (const std::vector<GgufPreset>* table : {&gguf_presets(), &rare_gguf_presets()}) {
    for (const GgufPreset& preset : *table) {
      if (std::ranges::find(preset.names, name) != preset.names.end()) return &preset;
    }
  }
  return nullptr;
}

}  // namespace bitlens
