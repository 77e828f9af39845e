#include "grammar/automaton.h"

#include <algorithm>
#include <set>
#include <utility>

namespace bitlens::grammar {
namespace {

// Work is counted in stacks visited. A schema with thousands of branches stays well within these.
constexpr int64_t kMostCredit = 1 << 20;
constexpr int64_t kCreditPerByte = 4000;

constexpr size_t kFramesKept = 1 << 17;
constexpr size_t kStatesKept = 8192;
constexpr size_t kMasksKept = 128;

}  // namespace

Automaton::Automaton(std::shared_ptr<const Rules> rules)
    : rules_(std::move(rules)), credit_(kMostCredit) {
  restart({push(kEmptyStack, rules_->root())});
  advance(rules_->opening);
}

void Automaton::spend(int64_t work) {
  credit_ -= work;
  if (credit_ < 0) throw TooAmbiguous();
}

void Automaton::forget_the_past() {
  const std::vector<Frame> old = std::exchange(frames_, {});
  stack_ids_.clear();
  std::map<StackId, StackId> renumbered = {{kEmptyStack, kEmptyStack}};
  for (const StackId top : states_[state_].stacks) {
    for (StackId stack = top; renumbered.emplace(stack, 0).second;) stack = old[stack].below;
  }
  // A frame is younger than the one below it, so that has its new number by then.
  for (auto& [stack, id] : renumbered) {
    if (stack != kEmptyStack)
      id = push(renumbered.at(old[stack].below), old[stack].rule, old[stack].progress);
  }
  std::vector<StackId> stacks(is_whole() ? 1 : 0, kEmptyStack);
  for (const StackId top : states_[state_].stacks) stacks.push_back(renumbered.at(top));
  restart(stacks);
}

void Automaton::restart(const std::vector<StackId>& stacks) {
  states_.clear();
  state_ids_.clear();
  allowed_.clear();
  state_of({});  // kDead
  state_ = state_of(stacks);
}

Automaton::StackId Automaton::push(StackId below, RuleId rule, int32_t progress) {
  const auto [place, is_new] =
      stack_ids_.try_emplace({below, rule, progress}, static_cast<StackId>(frames_.size()));
  if (is_new) frames_.push_back(place->first);
  return place->second;
}

/// Appends the stacks that `stack` can become without reading a byte.
void Automaton::open_top(StackId stack, std::vector<StackId>& opened) {
  const auto [below, id, progress] = frames_[stack];
  const Rule& rule = (*rules_)[id];
  if (rule.kind == Rule::Kind::choice) {
    for (const RuleId part : rule.parts) opened.push_back(push(below, part));
  } else if (rule.kind == Rule::Kind::repeat) {
    // Without a most, counts beyond the least are all alike.
    const int32_t count =
        rule.most == kUnbounded ? std::min(progress + 1, rule.least) : progress + 1;
    if (progress >= rule.least) opened.push_back(below);
    if (progress < rule.most) opened.push_back(push(push(below, id, count), rule.parts[0]));
  } else if (rule.parts.empty()) {
    opened.push_back(below);
  } else {
    // The last part replaces its sequence, so a rule that ends in itself does not deepen the stack.
    const bool is_last = progress + 1 == std::ssize(rule.parts);
    opened.push_back(push(is_last ? below : push(below, id, progress + 1), rule.parts[progress]));
  }
}

Automaton::StateId Automaton::state_of(const std::vector<StackId>& stacks) {
  if (const auto known = state_ids_.find(stacks); known != state_ids_.end()) return known->second;
  State state;
  state.next.fill(kUnknown);
  std::set<StackId> seen;
  for (std::vector<StackId> pending = stacks; !pending.empty();) {
    const StackId stack = pending.back();
    pending.pop_back();
    spend(1);
    if (!seen.insert(stack).second) continue;
    if (stack == kEmptyStack) {
      state.is_whole = true;
    } else if ((*rules_)[frames_[stack].rule].kind == Rule::Kind::byte) {
      state.stacks.push_back(stack);
    } else {
      open_top(stack, pending);
    }
  }
  states_.push_back(std::move(state));
  return state_ids_[stacks] = static_cast<StateId>(states_.size() - 1);
}

Automaton::StateId Automaton::work_out_move(StateId state, unsigned char byte) {
  std::set<StackId> rest;
  for (const StackId stack : states_[state].stacks) {
    if ((*rules_)[frames_[stack].rule].bytes[byte]) rest.insert(frames_[stack].below);
  }
  spend(std::ssize(states_[state].stacks) / 64 + std::ssize(rest) / 4);  // These steps are cheaper.
  return states_[state].next[byte] = state_of({rest.begin(), rest.end()});
}

Automaton::StateId Automaton::follow(StateId state, std::string_view bytes) {
  for (const unsigned char byte : bytes) {
    const StateId known = states_[state].next[byte];
    state = known != kUnknown ? known : work_out_move(state, byte);
    if (state == kDead) break;
  }
  return state;
}

void Automaton::advance(std::string_view bytes) {
  for (size_t index = 0; index < bytes.size(); ++index) {
    credit_ = std::min(credit_ + kCreditPerByte, kMostCredit);
    state_ = follow(state_, bytes.substr(index, 1));
    if (states_.size() > kStatesKept || frames_.size() > kFramesKept) forget_the_past();
  }
}

const std::vector<bool>& Automaton::allowed(std::span<const std::string> pieces) {
  if (const auto known = allowed_.find(state_); known != allowed_.end()) return known->second;
  if (allowed_.size() == kMasksKept) allowed_.clear();
  std::vector<bool> mask(pieces.size());
  for (size_t index = 0; index < pieces.size(); ++index)
    mask[index] = !pieces[index].empty() && follow(state_, pieces[index]) != kDead;
  return allowed_[state_] = std::move(mask);
}

}  // namespace bitlens::grammar
