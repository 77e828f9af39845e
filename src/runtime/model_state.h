#pragma once

#include <mutex>

#include "bitlens/model.h"
#include "model/weights.h"

namespace bitlens {

struct Model::State {
  std::filesystem::path path;
  ModelSpec spec;
  ModelInfo info;
  std::unique_ptr<Backend> backend;
  std::unique_ptr<const Weights> weights;
  /// Held during a step. It is recursive so that a hook may feed another session of the model.
  std::recursive_mutex backend_mutex;

  std::mutex text_mutex;
  std::optional<Tokenizer> tokenizer;
  bool has_read_chat_template = false;
  std::optional<ChatTemplate> chat_template;
};

}  // namespace bitlens
