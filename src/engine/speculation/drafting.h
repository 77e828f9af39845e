#pragma once

// Running a draft model or head behind a sequence. The driver must have one.

#include <optional>

#include "engine/driver.h"

namespace bitlens {

struct Prediction {
  Token token = 0;
  double probability = 0;
  int64_t tokens_run = 0;
};

/// Throws unless the same ids stand for the same text in both models.
void check_same_vocabulary(const Model& model, const Model& draft);

/// Runs one step of the draft over the tokens that the model has run, if it is far behind.
void follow_with_draft(Driver& driver, Sequence& sequence);

/// The draft's likeliest token after `sequence.tokens`, of which the first `real` are no guesses.
/// Nothing if it cannot tell.
std::optional<Prediction> predict_with_draft(Driver& driver, Sequence& sequence, int64_t real);

}  // namespace bitlens
