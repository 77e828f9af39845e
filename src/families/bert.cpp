// BERT, RoBERTa and DistilBERT: encoders with learned positions, and a LayerNorm after each sum.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "families/family.h"
#include "families/parts.h"
#include "families/settings.h"

namespace bitlens {
namespace {

/// What transformers calls a layer's modules, and the two of a classifier.
struct BertNames {
  std::string_view list, q, k, v, o, first_norm, up, down, second_norm;
  const char* pooler;
  const char* classifier;
};

LayerSpec bert_layer(LayerParts parts, const BertNames& names) {
  parts.list = names.list;
  AttentionBlock attention =
      parts.attention({.qkv_bias = true, .output_bias = true, .has_rope = false});
  attention.q.name = parts.name(names.q, "attn_q");
  attention.k->name = parts.name(names.k, "attn_k");
  attention.v->name = parts.name(names.v, "attn_v");
  attention.o.name = parts.name(names.o, "attn_output");
  LayerSpec layer;
  layer.add({}, std::move(attention)).sum_norm = parts.norm(names.first_norm, "attn_output_norm");
  layer.add({}, parts.ungated_mlp(names.up, names.down)).sum_norm =
      parts.norm(names.second_norm, "layer_output_norm");
  return layer;
}

std::optional<ScoringHead> describe_classifier(const Config& config, const BertNames& names) {
  const auto classifies = [](const std::string& name) {
    return name.ends_with("ForSequenceClassification");
  };
  if (std::ranges::none_of(config.texts("architectures"), classifies)) return std::nullopt;
  const int64_t width = config.size("hidden_size");
  const auto named = static_cast<int64_t>(config.find("id2label").size());
  ScoringHead head{.scores = LinearSpec{{names.classifier, "cls.output"},
                                        config.size("num_labels", named > 0 ? named : 2),
                                        width,
                                        true}};
  if (config.flag("gguf_has_pooler", true))
    head.hidden = {{names.pooler, "cls"}, width, width, true};
  return head;
}

ModelSpec stack_bert_layers(const Config& given, const BertNames& names, int64_t first_position) {
  const Config config =
      Config::parse(R"({"tie_word_embeddings": true})").over(given).with_defaults(R"({
    "hidden_act": "gelu", "layer_norm_eps": 1e-12, "max_position_embeddings": 512, "type_vocab_size": 2})");
  require_settings(config, R"({"position_embedding_type": ["absolute"], "is_decoder": [false]})");
  NormSpec norm = layer_norm(config, "layer_norm_eps", true);
  ModelSpec spec =
      stack_layers(config, norm, [&](const LayerParts& parts) { return bert_layer(parts, names); });
  spec.embedding.name.transformers = "embeddings.word_embeddings";
  spec.positions = {
      {"embeddings.position_embeddings", "position_embd"}, spec.trained_context, norm.width};
  spec.trained_context -= first_position;
  if (first_position < 0 || spec.trained_context < 4) fail("the model has too few positions");
  norm.name = {"embeddings.LayerNorm", "token_embd_norm"};
  EncoderParts& encoder = spec.encoder.emplace(EncoderParts{{}, norm, first_position});
  if (config.integer("type_vocab_size") != 0) {
    encoder.token_types = {{"embeddings.token_type_embeddings", "token_types"},
                           config.size("type_vocab_size"),
                           norm.width};
    encoder.pair_separators = encoder.token_types->rows == 1 ? 2 : 1;  // RoBERTa has one type.
  }
  encoder.scoring = describe_classifier(config, names);
  spec.synonyms = {{"gamma", "weight"}, {"beta", "bias"}};
  spec.ignored_tensors = {"position_ids", "pooler.dense.weight", "pooler.dense.bias"};
  spec.ignored_prefixes = {"cls.predictions.", "cls.seq_relationship.", "vocab_"};  // For training.
  return spec;
}

constexpr BertNames kBertNames{"encoder.layer",
                               "attention.self.query",
                               "attention.self.key",
                               "attention.self.value",
                               "attention.output.dense",
                               "attention.output.LayerNorm",
                               "intermediate.dense",
                               "output.dense",
                               "output.LayerNorm",
                               "pooler.dense",
                               "classifier"};

ModelSpec describe_roberta(const Config& config) {
  BertNames names = kBertNames;
  names.pooler = "classifier.dense";
  names.classifier = "classifier.out_proj";
  return stack_bert_layers(config, names, config.find("pad_token_id").integer(0, INT32_MAX, 1) + 1);
}

ModelSpec describe_distilbert(const Config& given) {
  const Config config = given.with("type_vocab_size", 0)
                            .with_alias("hidden_size", "dim")
                            .with_alias("intermediate_size", "hidden_dim")
                            .with_alias("num_hidden_layers", "n_layers")
                            .with_alias("num_attention_heads", "n_heads")
                            .with_alias("hidden_act", "activation");
  ModelSpec spec =
      stack_bert_layers(config,
                        {"layer", "attention.q_lin", "attention.k_lin", "attention.v_lin",
                         "attention.out_lin", "sa_layer_norm", "ffn.lin1", "ffn.lin2",
                         "output_layer_norm", "pre_classifier", "classifier"},
                        0);
  if (spec.encoder->scoring) spec.encoder->scoring->uses_relu = true;
  return spec;
}

/// Only its tensors tell a GGUF file's types of tokens and its classifier.
void complete_bert_config(Json& config, const StoredTensors& tensors) {
  const auto rows_of = [&](const char* name) {
    const auto found = tensors.find(name);
    return found != tensors.end() ? found->second.matrix->rows() : 0;
  };
  config["type_vocab_size"] = rows_of("token_types.weight");
  config["max_position_embeddings"] = rows_of("position_embd.weight");
  config["gguf_has_pooler"] = rows_of("cls.weight") > 0;
  config["num_labels"] = rows_of("cls.output.weight");
  if (config["num_labels"] != 0) config["architectures"] = {"BertForSequenceClassification"};
}

}  // namespace

Family bert_family() {
  Family family{
      "bert", [](const Config& config) { return stack_bert_layers(config, kBertNames, 0); }, false};
  family.wrappers.prefixes = {"bert.", "roberta.", "distilbert."};
  family.gguf.complete_config = complete_bert_config;
  family.gguf.keys = {{"attention.causal"}, {"classifier.output_labels"}};
  return family;
}

Family distilbert_family() { return {"distilbert", describe_distilbert, false}; }
Family roberta_family() { return {"roberta", describe_roberta, false}; }
Family xlm_roberta_family() { return {"xlm-roberta", describe_roberta, false}; }

}  // namespace bitlens
