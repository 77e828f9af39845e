#include "engine/speculation/speculator.h"

#include <bit>

#include "base/error.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "engine/speculation/drafting.h"

namespace bitlens {
namespace {

/// Longer matches are rare and alike, so they share their counts: 1, 2, 3, 4, 6, 8, 12, 16 and 24.
int64_t class_of_match(int64_t length) {
  const auto step =
      static_cast<int64_t>(std::max<uint64_t>(std::bit_floor<uint64_t>(length) / 2, 1));
  return length / step * step;
}

}  // namespace

Speculator::Speculator(const Model& model, Driver& driver, DraftOptions options)
    : driver_(driver), options_(std::move(options)) {
  if (options_.length < 0 || options_.length > DraftOptions::kLongest)
    fail("expected a draft length from 0 to {}, found {}", DraftOptions::kLongest, options_.length);
  if (options_.model) check_same_vocabulary(model, *options_.model);
  LoadedModel* head = options_.head ? loaded_part(model).draft_head.get() : nullptr;
  driver.set_draft(options_.model ? &loaded_part(*options_.model) : head);
  has_draft_ = driver.draft() != nullptr;
  for (size_t length = 0; length < by_match_length_.size(); ++length) {
    const auto squared = static_cast<double>(length * length);
    by_match_length_[length] = Acceptance(0.95 * squared / (squared + 10));
  }
  for (size_t tenth = 0; tenth < by_probability_.size(); ++tenth)
    by_probability_[tenth] = Acceptance((static_cast<double>(tenth) + 0.5) / 10);
}

void Speculator::use_draft(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    has_draft_ = false;
    log(LogLevel::warning, "the draft has failed, and is not used again: {}", error.what());
  }
}

Speculator::Plan Speculator::begin_plan(int64_t sequences) const {
  return {static_cast<double>(sequences), step_times_.seconds(sequences)};
}

/// `reach` is the chance that all the guesses so far come true.
std::optional<Speculator::Proposal> Speculator::propose(Sequence& sequence, int64_t real,
                                                        double reach, Plan& plan) {
  std::optional<Proposal> found;
  const LookupMatch match = options_.lookup ? look_up_continuation(sequence.tokens) : LookupMatch();
  if (match.length > 0) {
    Acceptance& acceptance = by_match_length_[class_of_match(match.length)];
    found = {{.token = match.token, .by_lookup = &acceptance}, acceptance.chance()};
  }
  if (!has_draft_) return found;

  // The draft is asked only if it is expected to add more than it costs to what lookup gives.
  const double rate = plan.expected_tokens / plan.seconds;
  const double without = std::max(found ? reach * found->chance : 0, rate * step_times_.slope());
  const double with = reach * of_draft_.chance() - rate * draft_times_.seconds(1);
  constexpr int64_t kConvincingMatch = 4;
  const bool skips_draft = options_.length > 0 ? match.length >= kConvincingMatch : with <= without;
  if (skips_draft) {
    of_draft_.fade();
    constexpr int64_t kStepsBetweenTrials = 128;  // One slow measurement must not end all others.
    if (std::ssize(sequence.tokens) > real || ++steps_without_draft_ < kStepsBetweenTrials)
      return found;
    draft_times_ = {};
  }
  steps_without_draft_ = 0;
  const Stopwatch stopwatch;
  std::optional<Prediction> prediction;
  use_draft([&] { prediction = predict_with_draft(driver_, sequence, real); });
  if (!prediction) return found;
  draft_times_.observe(prediction->tokens_run, stopwatch.seconds());
  plan.seconds += draft_times_.seconds(1);

  Acceptance& acceptance =
      by_probability_[std::min(static_cast<int>(10 * prediction->probability), 9)];
  const Proposal own{{.token = prediction->token, .by_draft = &acceptance}, acceptance.chance()};
  if (!found || found->guess.token != prediction->token)
    return found && found->chance > own.chance ? found : own;
  found->guess.by_draft = &acceptance;
  found->chance = std::max(found->chance, own.chance);
  return found;
}

Guesses Speculator::guess(Sequence& sequence, Plan& plan) {
  const bool is_fixed = options_.length > 0;
  Guesses guesses;
  if (!is_fixed && !step_times_.is_known()) return guesses;
  const int64_t real = std::ssize(sequence.tokens);
  const int64_t most = std::min(is_fixed ? options_.length : DraftOptions::kLongest,
                                driver_.room_for_guesses(sequence));
  for (double reach = 1; std::ssize(guesses.list) < most;) {
    const std::optional<Proposal> proposal = propose(sequence, real, reach, plan);
    if (!proposal) break;
    reach *= proposal->chance;
    Guesses::Guess& guess = guesses.list.emplace_back(proposal->guess);
    guess.is_run = is_fixed || reach * plan.seconds > step_times_.slope() * plan.expected_tokens;
    if (!guess.is_run) break;
    sequence.tokens.push_back(guess.token);
    plan.expected_tokens += reach;
    plan.seconds += step_times_.slope();
  }
  sequence.cache.plan_undo(std::ssize(sequence.tokens) - real);
  return guesses;
}

bool Speculator::judge(Guesses& guesses, Token token) {
  if (guesses.list.empty()) return false;
  const Guesses::Guess guess = guesses.list.front();
  const bool is_hit = guess.token == token;
  if (guess.by_lookup != nullptr) guess.by_lookup->observe(is_hit);
  if (guess.by_draft != nullptr) {
    guess.by_draft->observe(is_hit);
    of_draft_.observe(is_hit);
  }
  guesses.list.pop_front();
  if (!is_hit) guesses.list.clear();
  counts_.accepted += is_hit && guess.is_run ? 1 : 0;
  return is_hit && guess.is_run;
}

void Speculator::follow(Sequence& sequence) {
  if (has_draft_) use_draft([&] { follow_with_draft(driver_, sequence); });
}

}  // namespace bitlens
