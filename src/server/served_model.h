#pragma once

#include <map>
#include <optional>
#include <string>

#include "bitlens/adapter.h"
#include "bitlens/embed.h"
#include "bitlens/steering.h"
#include "reply/chat_format.h"

namespace bitlens::server {

/// OpenAI's.
inline SamplingOptions default_sampling() {
  return {.temperature = 1, .top_k = 0, .top_p = 1, .min_p = 0};
}

/// What requests are read against.
struct ServedModel {
  /// Throws unless there is one.
  const Model& text_model() const;

  const Tokenizer& tokenizer() const {
    return model ? model->tokenizer() : (embedder ? embedder : reranker).value().tokenizer();
  }

  std::string name;
  std::optional<Model> model;        ///< Unset if only an encoder is served.
  std::optional<Embedder> embedder;  ///< Unset: `model` embeds.
  std::optional<Embedder> reranker;
  std::optional<reply::ChatFormat> format;
  std::map<std::string, Steering> steering;
  std::map<std::string, Adapter> adapters;
  SamplingOptions sampling = default_sampling();  ///< For what a request leaves unsaid.
  OrderedJsonField template_variables;            ///< Likewise.
  CheckpointInfo checkpoint;
  std::string recipe;  ///< By which it was quantized as it loaded. Empty: none.
};

}  // namespace bitlens::server
