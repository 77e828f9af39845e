#pragma once

#include <array>
#include <deque>
#include <map>
#include <span>
#include <string>
#include <tuple>

#include "bitlens/error.h"
#include "grammar/rules.h"

namespace bitlens::grammar {

/// What an Automaton throws when a text has so many readings that it would hold up other work.
class TooAmbiguous : public Error {
 public:
  TooAmbiguous()
      : Error("the schema is too ambiguous to follow; simplify its patterns or branches") {}
};

/// Follows a text through a grammar. A state is the set of parser stacks that are still possible;
/// states and their moves are worked out when first met, so most bytes cost one look-up.
class Automaton {
 public:
  explicit Automaton(std::shared_ptr<const Rules> rules);

  /// Reads more of the text.
  void advance(std::string_view bytes);

  /// Whether the text may end here, and whether it may go on. After a wrong byte, neither holds.
  bool is_whole() const { return states_[state_].is_whole; }
  bool can_go_on() const { return !states_[state_].stacks.empty(); }

  /// Whether `bytes` may come next.
  bool allows(std::string_view bytes) { return follow(state_, bytes) != kDead; }

  /// For each of `pieces`, which are the same in every call, whether it may come next. An empty
  /// one may not. The result is valid until the next call.
  const std::vector<bool>& allowed(std::span<const std::string> pieces);

 private:
  using StackId = int32_t;
  using StateId = int32_t;
  static constexpr StackId kEmptyStack = -1;
  static constexpr StateId kDead = 0;
  static constexpr StateId kUnknown = -1;

  /// The top of a stack: a rule, and how many of its parts are read.
  struct Frame {
    StackId below;
    RuleId rule;
    int32_t progress;

    bool operator<(const Frame& other) const {
      return std::tie(below, rule, progress) < std::tie(other.below, other.rule, other.progress);
    }
  };

  struct State {
    std::vector<StackId> stacks;  ///< Each with a byte on top.
    bool is_whole = false;
    std::array<StateId, 256> next{};
  };

  StackId push(StackId below, RuleId rule, int32_t progress = 0);
  void open_top(StackId stack, std::vector<StackId>& opened);
  StateId state_of(const std::vector<StackId>& stacks);
  StateId follow(StateId state, std::string_view bytes);
  StateId work_out_move(StateId state, unsigned char byte);
  void restart(const std::vector<StackId>& stacks);
  void forget_the_past();
  void spend(int64_t work);

  std::shared_ptr<const Rules> rules_;
  std::vector<Frame> frames_;
  std::map<Frame, StackId> stack_ids_;
  std::deque<State> states_;
  std::map<std::vector<StackId>, StateId> state_ids_;
  std::map<StateId, std::vector<bool>> allowed_;
  StateId state_ = kDead;
  int64_t credit_;  ///< The work that it may still do. Reading earns more.
};

}  // namespace bitlens::grammar
