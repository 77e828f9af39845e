#pragma once

#include <functional>
#include <memory>

#include "bitlens/model.h"
#include "model/decoder.h"

namespace bitlens {

/// Tokens on their way through a model.
struct Sequence {
  SequenceCache cache;
  std::shared_ptr<const Steering> steering;  ///< Null: none.
  ResidentSteering resident_steering;
  std::vector<Token> tokens;
  int64_t done = 0;  ///< How many of the tokens have been run.

  /// Of the cache, once it has all the tokens.
  uint64_t bytes() const { return cache.bytes(std::ssize(tokens)); }
};

/// Runs steps that take a different number of tokens from each of several sequences.
class Stepper {
 public:
  /// What one sequence asks of a step.
  struct Share {
    Sequence* sequence;
    int64_t first_output;  ///< The first position whose logits are wanted.
    int64_t most_tokens;   ///< At most the batch size.
  };

  /// Receives the logits at a position of the share with this index. They are not checked yet.
  using LogitsHandler = std::function<void(size_t share, int64_t position, std::span<float>)>;

  explicit Stepper(Model model);

  const Model& model() const { return model_; }

  /// A sequence with no tokens.
  std::unique_ptr<Sequence> start(std::shared_ptr<const Steering> steering);

  /// A sequence with the first `length` tokens of another, already run.
  std::unique_ptr<Sequence> fork(const Sequence& sequence, int64_t length);

  /// How many of `tokens` need not be run, if `sequence` is continued or forked.
  int64_t reusable(const Sequence& sequence, std::span<const Token> tokens,
                   int64_t first_output) const;

  /// The memory of a new sequence of `length` tokens.
  uint64_t bytes_for(int64_t length) const { return unused_cache_.bytes(length); }

  /// The memory that the device has beyond the weights.
  uint64_t spare_bytes() const;

  /// Moves each sequence on, and returns how many tokens were run. After an exception, none of
  /// them can be used again.
  int64_t step(std::span<const Share> shares, const LogitsHandler& on_logits);

  /// Throws for logits that are not finite.
  void check_logits(std::span<const float> logits, int64_t position) const;

 private:
  SequenceCache new_cache();

  Model model_;
  Model::State& shared_;
  Decoder decoder_;
  SequenceCache unused_cache_;
};

}  // namespace bitlens
