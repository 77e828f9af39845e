#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "bitlens/types.h"

namespace bitlens {

/// The steps apply in the order of the fields, each to what the one before leaves.
struct SamplingOptions {
  /// Divides the positive logits of recent tokens and multiplies the negative ones. 1: off.
  double repetition_penalty = 1.0;
  /// How many tokens count as recent.
  int64_t repetition_window = 64;
  /// Divides every logit. 0 takes the likeliest token, and the lowest id among equals.
  double temperature = 0.7;
  /// Keeps this many of the likeliest tokens. 0: off.
  int64_t top_k = 40;
  /// Keeps the fewest likeliest tokens whose probabilities reach this sum. 1: off.
  double top_p = 0.95;
  /// Keeps tokens with at least this fraction of the likeliest one's probability. 0: off.
  double min_p = 0.05;
  /// One seed gives the same draws on every platform. Unset: a random seed.
  std::optional<uint64_t> seed;

  /// These two follow the repetition penalty. They are subtracted from the logit of each token that
  /// has been drawn: once, and for every time.
  double presence_penalty = 0;
  double frequency_penalty = 0;
};

/// `options`, with whatever a model's publisher recommends in its generation_config.json or in
/// GGUF's `general.sampling` keys.
SamplingOptions recommended_sampling(const std::filesystem::path& model,
                                     SamplingOptions options = {});

/// What to add to the logits of some tokens, after the penalties.
using LogitBias = std::map<Token, float>;

/// Draws tokens from logits.
class Sampler {
 public:
  /// Throws for an option outside its range.
  explicit Sampler(const SamplingOptions& options = {});
  Sampler(const SamplingOptions& options, LogitBias bias);
  Sampler(Sampler&&) noexcept;
  Sampler& operator=(Sampler&&) noexcept;
  ~Sampler();

  /// Draws the token to follow `history`. A logit of minus infinity rules its token out.
  Token sample(std::span<const float> logits, std::span<const Token> history = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bitlens
