#include "engine/embedding/embedding_settings.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"

namespace bitlens {
namespace {

namespace fs = std::filesystem;

Pooling read_pooling(const JsonField& file) {
  constexpr std::tuple<Pooling, std::string_view, std::string_view> kModes[] = {
      {Pooling::mean, "mean", "pooling_mode_mean_tokens"},
      {Pooling::first, "cls", "pooling_mode_cls_token"},
      {Pooling::last, "lasttoken", "pooling_mode_lasttoken"},
      {Pooling::max, "max", "pooling_mode_max_tokens"}};
  const auto is_set = [&](const std::string& key) {
    return key.starts_with("pooling_mode_") && file[key].boolean_or(false);
  };
  if (!file["include_prompt"].boolean_or(true)) file["include_prompt"].unsupported();
  if (std::ranges::count_if(file.keys(), is_set) <= 1) {
    for (const auto& [pooling, name, flag] : kModes) {
      if (file["pooling_mode"].equals(name) || file[flag].boolean_or(false)) return pooling;
    }
  }
  fail("expected one way of pooling: by the mean, the largest, or the first or the last token");
}

/// modules.json lists what follows the transformer.
void read_modules(const fs::path& folder, EmbeddingSettings& settings) {
  if (!is_listed(folder / "modules.json")) return;
  const std::string text = read_model_text(folder / "modules.json");
  with_context("modules.json", [&] {
    for (const JsonField& module : JsonField::parse(text).elements()) {
      const std::string& type = module["type"].string();
      if (type.ends_with(".Normalize")) {
        settings.normalizes = true;
      } else if (type.ends_with(".Pooling")) {
        const fs::path own = fs::path(module["path"].string()).filename();
        settings.pooling = read_pooling(read_json_file(folder / own / "config.json"));
      } else if (!type.ends_with(".Transformer")) {
        module["type"].unsupported();
      }
    }
  });
}

void read_folder_settings(const Checkpoint& checkpoint, EmbeddingSettings& settings) {
  const fs::path folder = checkpoint.path;
  read_modules(folder, settings);
  const JsonField limits = read_optional_json_file(folder / "sentence_bert_config.json");
  settings.lowers = limits["do_lower_case"].boolean_or(false);
  const JsonField most =
      limits["max_seq_length"].present()
          ? limits["max_seq_length"]
          : read_optional_json_file(folder / "tokenizer_config.json")["model_max_length"];
  if (most.present() && most.number() < static_cast<double>(settings.most_tokens))
    settings.most_tokens = most.integer(4, settings.most_tokens);

  const JsonField extras = read_optional_json_file(folder / "config_sentence_transformers.json");
  for (const auto& [name, text] : extras["prompts"].members())
    settings.prompts[name] = text.string_or("");
  if (const JsonField name = extras["default_prompt_name"]; name.present())
    settings.default_prompt = extras["prompts"][name.string()].string();

  const Config& config = checkpoint.config;
  settings.squashes_scores = settings.labels == 1;
  for (const JsonField& named :
       {config.find("sbert_ce_default_activation_function"),
        config.find("sentence_transformers")["activation_fn"], extras["activation_fn"]}) {
    if (!named.present()) continue;
    settings.squashes_scores = named.string().ends_with(".Sigmoid");
    if (!settings.squashes_scores && !named.string().ends_with(".Identity")) named.unsupported();
  }
}

}  // namespace

EmbeddingSettings read_embedding_settings(const Checkpoint& checkpoint, const ModelSpec& spec) {
  EmbeddingSettings settings{.pooling = spec.encoder ? Pooling::mean : Pooling::last,
                             .most_tokens = spec.trained_context};
  if (spec.encoder && spec.encoder->scoring) settings.labels = spec.encoder->scoring->scores.rows;
  with_context(checkpoint.path, [&] {
    if (checkpoint.naming != Checkpoint::Naming::gguf)
      return read_folder_settings(checkpoint, settings);
    // GGUF numbers them from 1. It does not say whether to normalize, which llama.cpp does.
    const int64_t number = checkpoint.config.integer("gguf_pooling", 0);
    if (number >= 1 && number <= 3) settings.pooling = static_cast<Pooling>(number - 1);
    if ((number < 0 || number > 3) && settings.labels == 0)
      fail("expected a pooling_type of 0 to 3, or a cross-encoder of BERT's kin, found {}", number);
    settings.normalizes = true;
  });
  if (settings.labels > 0) {
    settings.pooling = Pooling::first;
    settings.normalizes = false;
  }
  return settings;
}

}  // namespace bitlens
