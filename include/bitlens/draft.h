#pragma once

#include <cstdint>
#include <optional>

#include "bitlens/model.h"

namespace bitlens {

/// Where speculation takes its guesses from. A step runs guessed tokens after the real one, and
/// their logits are used if the guesses come true. On the CPU that never changes a result.
struct DraftOptions {
  static constexpr int64_t kLongest = 15;  ///< The most tokens that are guessed at a time.

  /// What followed the last tokens earlier in the text.
  bool lookup = false;
  /// The multi-token prediction head, if the model was loaded with one and `model` is unset.
  bool head = false;
  /// A smaller model with the same vocabulary, best from Model::load_draft().
  std::optional<Model> model;
  /// Guess so many tokens whenever there are guesses. 0: as far as the measured costs and
  /// acceptance make it pay.
  int64_t length = 0;
};

struct DraftCounts {
  int64_t drafted = 0;   ///< Guessed tokens that were run.
  int64_t accepted = 0;  ///< Those that came true.
};

}  // namespace bitlens
