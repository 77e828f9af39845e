#pragma once

#include <span>

#include "model/pass.h"

namespace bitlens {

/// The one forward pass, for one sequence.
class Decoder {
 public:
  Decoder(const ModelSpec& spec, const Weights& weights, Backend& backend, DType dtype,
          const SequenceCache::Sizes& cache);

  /// Gets ready for steps up to a sequence of `length`, of which `position` tokens have been run.
  /// Returns where they must start: there, or at 0 if the cache cannot go on from there.
  int64_t resume(int64_t position, int64_t length);

  /// Runs the layers over `tokens`, which stand at `first_position` on. Afterwards logits() can be
  /// had for the last `outputs` of them.
  void step(std::span<const Token> tokens, int64_t first_position, int64_t outputs);

  /// Writes `[count, vocabulary]` logits, for the last step's tokens from `first_position` on.
  void logits(int64_t first_position, int64_t count, float* values);

  /// Whether a hook reads the final norm or the logits, and so needs them for every token.
  bool hooks_watch_logits() const;

  Hooks& hooks() { return pass_.hooks; }
  std::optional<Stopwatch>& stopwatch() { return pass_.stopwatch; }

 private:
  void embed(std::span<const Token> tokens);
  void run_layer(const LayerSpec& layer);

  const ModelSpec& spec_;
  Pass pass_;
  Tensor layer_inputs_;
  int64_t usable_positions_ = 0;  ///< Those in the cache that were rotated as `pass_.is_long` says.
};

}  // namespace bitlens
