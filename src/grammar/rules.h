#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bitlens/grammar.h"

namespace bitlens::grammar {

using RuleId = int32_t;
using ByteSet = std::bitset<256>;

constexpr int32_t kUnbounded = std::numeric_limits<int32_t>::max();

struct Rule {
  enum class Kind : uint8_t { byte, sequence, choice, repeat };

  Kind kind = Kind::choice;
  std::vector<RuleId> parts;
  ByteSet bytes;
  int32_t least = 0;  ///< Times that a repeat's one part occurs.
  int32_t most = 0;
};

ByteSet bytes_in(std::string_view bytes);
ByteSet bytes_between(int first, int last);

/// A context-free grammar over bytes. Each function that returns a rule adds it.
class Rules {
 public:
  RuleId byte(const ByteSet& bytes);
  RuleId text(std::string_view text);
  RuleId sequence(std::vector<RuleId> parts);
  RuleId choice(std::vector<RuleId> parts);
  RuleId repeat(RuleId part, int32_t least, int32_t most = kUnbounded);
  RuleId optional(RuleId part) { return repeat(part, 0, 1); }

  /// A choice that is empty until it is extended, by which a rule can refer to itself.
  RuleId declare() { return choice({}); }
  void extend(RuleId declared, RuleId alternative);

  /// Any text in which none of `markers` occurs.
  RuleId without(std::span<const std::string> markers);

  /// Removes every dead end, so that whatever starts well can be finished. Throws if no text is
  /// left, or if a rule starts with itself.
  Grammar finish(RuleId root) &&;

  /// Counts work towards making the grammar, in bytes handled. Throws once there has been too much.
  void spend(size_t work);
  size_t spent() const { return spent_; }

  const Rule& operator[](RuleId rule) const { return rules_[rule]; }
  RuleId root() const { return root_; }

  /// What each text starts with, and so is already written.
  std::string opening;

  /// For what the rules cannot enforce. It throws for a finished text that is not valid.
  std::function<void(std::string_view text)> check;

 private:
  RuleId add(Rule rule);
  void remove_dead_ends();
  void check_recursion() const;

  std::vector<Rule> rules_;
  std::map<std::string, RuleId, std::less<>> texts_;
  RuleId root_ = 0;
  size_t spent_ = 0;
};

}  // namespace bitlens::grammar
