#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bitlens/model.h"

namespace bitlens {

/// How the states of a text's tokens become one.
enum class Pooling : uint8_t { mean, first, last, max };

/// What the checkpoint says about its embeddings, in the files of sentence-transformers or in GGUF.
struct EmbeddingSettings {
  Pooling pooling = Pooling::mean;
  bool normalizes = false;  ///< Embeddings have a length of 1.
  int64_t most_tokens = 0;  ///< A longer text is cut, with a warning.
  bool lowers = false;      ///< Texts are put in lower case first.
  /// Texts to put before others, by names such as "query".
  std::map<std::string, std::string, std::less<>> prompts;
  std::string default_prompt;    ///< The text itself. Empty: none.
  int64_t labels = 0;            ///< Above 0, the model is a cross-encoder, which only scores.
  bool squashes_scores = false;  ///< They pass through a sigmoid.
};

/// Embeds texts, or scores pairs of them: with BERT and its kin, or with a decoder that pools. A
/// text's result does not depend on the others. Threads may share one, and their calls take turns.
class Embedder {
 public:
  /// Loads a GGUF file or a folder of safetensors. `options.context` replaces the checkpoint's
  /// limit on a text, and `kv_dtype` is by default `dtype`.
  static Embedder load(const std::filesystem::path& model, const LoadOptions& options = {});

  /// Embeds with a decoder that is already loaded, and shares its weights.
  explicit Embedder(const Model& model);

  const ModelInfo& info() const;
  const EmbeddingSettings& settings() const;
  const Tokenizer& tokenizer() const;

  /// `[texts, width]`. `prompt` names one of the settings' prompts; empty, it is the default one.
  Array embed(std::span<const std::string> texts, std::string_view prompt = {}) const;

  /// `[documents, labels]`: how well each document answers `query`, by a cross-encoder.
  Array score(const std::string& query, std::span<const std::string> documents) const;

  /// The name of every activation that a hook can have, in the order of a pass.
  std::vector<std::string> hook_names() const;

  /// Calls `hook` on that activation of each later text, as `[1, tokens, ...]`.
  void add_hook(std::string_view name, Hook hook, Access access = Access::edit);
  void clear_hooks();

  /// Calls `check` before each layer of every later step. Whatever it throws ends the call.
  void set_interrupt_check(std::function<void()> check);

 private:
  struct State;
  explicit Embedder(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

}  // namespace bitlens
