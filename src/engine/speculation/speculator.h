#pragma once

#include <array>
#include <deque>

#include "bitlens/draft.h"
#include "engine/driver.h"
#include "engine/speculation/estimates.h"
#include "engine/speculation/lookup.h"

namespace bitlens {

/// What has been guessed of one sequence's next tokens, and is still to be judged.
struct Guesses {
  struct Guess {
    Token token = 0;
    bool is_run = false;  ///< The last may have been too unlikely to run. It still teaches.
    Acceptance* by_lookup = nullptr;  ///< Where its outcome is counted, if lookup proposed it.
    Acceptance* by_draft = nullptr;
  };

  std::deque<Guess> list;
};

/// Guesses the next tokens of a driver's sequences, as far as that pays. A guess is worth running
/// if the tokens that it is expected to add, over the time that it adds, beat the step's own rate.
class Speculator {
 public:
  /// The totals of a step that is being put together.
  struct Plan {
    double expected_tokens = 0;
    double seconds = 0;
  };

  /// Gives the driver its draft. Throws for one with another vocabulary.
  Speculator(const Model& model, Driver& driver, DraftOptions options);
  Speculator(const Speculator&) = delete;
  Speculator& operator=(const Speculator&) = delete;

  /// A step of one real token for each of `sequences`.
  Plan begin_plan(int64_t sequences) const;

  /// Appends guesses to a sequence of which only the last token is still to be run, and makes its
  /// cache able to take them back.
  Guesses guess(Sequence& sequence, Plan& plan);

  /// Learns from the token that came, and returns whether it was the next guess that was run.
  bool judge(Guesses& guesses, Token token);

  /// After a step, and with the guesses removed: keeps the draft from falling far behind.
  void follow(Sequence& sequence);

  /// Learns the cost of a step that held no prompt.
  void time_step(int64_t tokens, double seconds) { step_times_.observe(tokens, seconds); }

  /// Counts guesses that a step has run.
  void count_drafted(int64_t tokens) { counts_.drafted += tokens; }

  const DraftCounts& counts() const { return counts_; }

 private:
  struct Proposal {
    Guesses::Guess guess;
    double chance = 0;
  };

  std::optional<Proposal> propose(Sequence& sequence, int64_t real, double reach, Plan& plan);

  /// A draft only guesses, so its failure is no request's.
  void use_draft(const std::function<void()>& work);

  Driver& driver_;
  bool has_draft_ = false;
  int64_t steps_without_draft_ = 0;
  DraftOptions options_;
  std::array<Acceptance, kLongestMatch + 1> by_match_length_;
  std::array<Acceptance, 10> by_probability_;  ///< In tenths of the draft's own probability.
  Acceptance of_draft_{0.7};
  StepTimes step_times_;
  StepTimes draft_times_;
  DraftCounts counts_;
};

}  // namespace bitlens
