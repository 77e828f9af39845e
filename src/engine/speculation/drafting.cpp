#include "engine/speculation/drafting.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "base/error.h"
#include "bitlens/draft.h"

namespace bitlens {
namespace {

/// The tokens that a draft may leave for its next guess to run.
constexpr int64_t kMostBehind = 16;

/// Gives the draft the sequence's first `length` tokens, and keeps what it has run of them. A
/// head's position p takes the state at p and the token at p + 1. False if they are too many for
/// it.
bool align_draft(const Driver& drafter, Sequence& sequence, int64_t length) {
  Sequence& draft = *sequence.draft;
  const auto wanted =
      std::span(sequence.tokens).first(length).subspan(drafter.takes_states() ? 1 : 0);
  // The draft's vocabulary may lack a few tokens.
  const auto known = [size = drafter.info().shape.vocabulary](Token token) {
    return token < size ? token : 0;
  };
  const auto held = std::span(draft.tokens).first(draft.done);
  draft.done = std::ranges::mismatch(held, wanted, {}, {}, known).in1 - held.begin();
  draft.tokens.resize(draft.done);
  if (std::ssize(wanted) > drafter.info().context) return false;
  std::ranges::transform(wanted.subspan(draft.done), std::back_inserter(draft.tokens), known);
  return true;
}

Prediction likeliest_of(std::span<const float> logits) {
  constexpr float kNegligible = 9;
  const auto best = std::ranges::max_element(logits);
  double total = 0;
  for (const float logit : logits) {
    if (logit >= *best - kNegligible) total += std::exp(logit - *best);
  }
  return {static_cast<Token>(best - logits.begin()), 1 / total};
}

}  // namespace

void check_same_vocabulary(const Model& model, const Model& draft) {
  const Tokenizer& ours = model.tokenizer();
  const Tokenizer& theirs = draft.tokenizer();
  for (Token token = 0; token < std::min(ours.size(), theirs.size()); ++token) {
    if (ours.piece(token) == theirs.piece(token)) continue;
    // Releases rename their spare control tokens.
    const bool is_spare = ours.text_pieces()[token].empty() || theirs.text_pieces()[token].empty();
    if (is_spare && token != ours.bos() && token != ours.eos()) continue;
    fail(R"({}: the draft has another vocabulary: token {} is "{}" there, and "{}" in the model)",
         loaded_part(draft).path, token, theirs.piece(token), ours.piece(token));
  }
  constexpr int64_t kMostAdded = 2048;
  if (std::abs(ours.size() - theirs.size()) > std::min(kMostAdded, ours.size() / 16)) {
    fail("{}: the draft has another vocabulary, of {} tokens where the model has {}",
         loaded_part(draft).path, theirs.size(), ours.size());
  }
}

void follow_with_draft(Driver& driver, Sequence& sequence) {
  Driver& drafter = *driver.draft();
  Sequence& draft = driver.draft_of(sequence);
  const int64_t length = std::min(sequence.done, drafter.info().context);
  if (length - draft.done <= kMostBehind || !align_draft(drafter, sequence, length)) return;
  const Driver::Share share{&draft, std::ssize(draft.tokens), drafter.info().batch_size};
  drafter.advance({&share, 1}, {});
}

std::optional<Prediction> predict_with_draft(Driver& driver, Sequence& sequence, int64_t real) {
  Driver& drafter = *driver.draft();
  Sequence& draft = driver.draft_of(sequence);
  const int64_t width = drafter.info().shape.width;
  if (!align_draft(drafter, sequence, std::ssize(sequence.tokens)) || draft.tokens.empty())
    return {};
  const int64_t length = std::ssize(draft.tokens);
  if (length - draft.done > kMostBehind + 2 * DraftOptions::kLongest) return {};
  if (drafter.takes_states()) {
    if (draft.first_state + std::ssize(draft.states) / width < length ||
        length <= draft.first_state)
      return {};
  } else if (drafter.is_recurrent()) {
    drafter.plan_snapshots(draft, {&real, 1});
  }

  draft.done = std::min(draft.done, length - 1);
  std::optional<Prediction> prediction;
  const int64_t vocabulary =
      std::min(drafter.info().shape.vocabulary, driver.info().shape.vocabulary);
  const Driver::Receiver receiver{
      [&](size_t /*share*/, int64_t /*position*/, std::span<const float> logits) {
        prediction = likeliest_of(logits.first(vocabulary));
      },
      [](size_t /*share*/, const std::exception_ptr& /*error*/) {}};
  const Driver::Share share{&draft, length - 1, drafter.info().batch_size};
  int64_t tokens_run = 0;
  while (draft.done < length) tokens_run += drafter.advance({&share, 1}, receiver);
  if (!prediction) return {};
  prediction->tokens_run = tokens_run;

  if (drafter.takes_states()) {  // Its own output stands in for the model's next state.
    const Array own = drafter.final_states();
    draft.states.resize((length - draft.first_state) * width);
    draft.states.insert(draft.states.end(), own.values.begin(), own.values.end());
  }
  return prediction;
}

}  // namespace bitlens
