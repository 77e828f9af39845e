#include "grammar/rules.h"

#include <algorithm>

#include "base/error.h"

namespace bitlens::grammar {
namespace {

constexpr size_t kMostWork = 8'000'000;

/// The smallest set of rules that is closed under `belongs(rule, set)`.
template <class Belongs>
std::vector<bool> least_set(const std::vector<Rule>& rules, const Belongs& belongs) {
  std::vector<bool> set(rules.size());
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    for (size_t rule = 0; rule < rules.size(); ++rule) {
      if (!set[rule] && belongs(rules[rule], set)) set[rule] = has_grown = true;
    }
  }
  return set;
}

/// The rules that match some text or, without `may_read`, the empty one.
std::vector<bool> rules_that_can_end(const std::vector<Rule>& rules, bool may_read) {
  return least_set(rules, [&](const Rule& rule, const std::vector<bool>& set) {
    const auto ends = [&](RuleId part) -> bool { return set[part]; };
    switch (rule.kind) {
      case Rule::Kind::byte: return may_read && rule.bytes.any();
      case Rule::Kind::sequence: return std::ranges::all_of(rule.parts, ends);
      case Rule::Kind::choice: return std::ranges::any_of(rule.parts, ends);
      case Rule::Kind::repeat: break;
    }
    return rule.least <= rule.most && (rule.least == 0 || ends(rule.parts[0]));
  });
}

}  // namespace

ByteSet bytes_in(std::string_view bytes) {
  ByteSet set;
  for (const unsigned char byte : bytes) set.set(byte);
  return set;
}

ByteSet bytes_between(int first, int last) {
  ByteSet set;
  for (int byte = first; byte <= last; ++byte) set.set(byte);
  return set;
}

void Rules::spend(size_t work) {
  spent_ += work;
  if (spent_ > kMostWork) fail("it is too large, once its references are written out");
}

RuleId Rules::add(Rule rule) {
  spend(sizeof(Rule) + rule.parts.size() * sizeof(RuleId));
  rules_.push_back(std::move(rule));
  return static_cast<RuleId>(rules_.size() - 1);
}

RuleId Rules::byte(const ByteSet& bytes) { return add({Rule::Kind::byte, {}, bytes}); }

RuleId Rules::text(std::string_view text) {
  std::vector<RuleId> parts;
  for (const char single : text) {
    if (!single_bytes_.contains(single)) single_bytes_[single] = byte(bytes_in({&single, 1}));
    parts.push_back(single_bytes_[single]);
  }
  return sequence(std::move(parts));
}

RuleId Rules::sequence(std::vector<RuleId> parts) {
  return parts.size() == 1 ? parts[0] : add({Rule::Kind::sequence, std::move(parts)});
}

RuleId Rules::choice(std::vector<RuleId> parts) {
  return add({Rule::Kind::choice, std::move(parts)});
}

RuleId Rules::repeat(RuleId part, int32_t least, int32_t most) {
  return add({Rule::Kind::repeat, {part}, {}, least, most});
}

void Rules::extend(RuleId declared, RuleId alternative) {
  rules_[declared].parts.push_back(alternative);
}

RuleId Rules::until(std::string_view marker, RuleId rest, bool may_end) {
  std::vector<RuleId> after;  // What may follow each number of the marker's bytes.
  after.reserve(marker.size() + 1);
  for (size_t seen = 0; seen < marker.size(); ++seen) after.push_back(declare());
  after.push_back(rest);
  const ByteSet first = bytes_in(marker.substr(0, 1));
  for (size_t seen = 0; seen < marker.size(); ++seen) {
    const ByteSet next = bytes_in(marker.substr(seen, 1));
    extend(after[seen], sequence({byte(next), after[seen + 1]}));
    extend(after[seen], sequence({byte(first & ~next), after[1]}));
    extend(after[seen], sequence({byte(~first & ~next), after[0]}));
    if (may_end) extend(after[seen], text(""));
  }
  return after[0];
}

void Rules::remove_dead_ends() {
  const std::vector<bool> is_live = rules_that_can_end(rules_, true);
  if (!is_live[root_]) fail("no text can satisfy it");
  for (Rule& rule : rules_) {
    if (rule.kind == Rule::Kind::choice)
      std::erase_if(rule.parts, [&](RuleId part) { return !is_live[part]; });
    if (rule.kind == Rule::Kind::repeat && !is_live[rule.parts[0]]) rule.most = 0;
  }
}

void Rules::check_recursion() const {
  const std::vector<bool> may_be_empty = rules_that_can_end(rules_, false);
  const auto starts_with_bytes = [&](const Rule& rule, const std::vector<bool>& set) {
    for (const RuleId part : rule.parts) {
      if (!set[part]) return false;
      if (rule.kind == Rule::Kind::sequence && !may_be_empty[part]) break;
    }
    return true;
  };
  if (std::ranges::count(least_set(rules_, starts_with_bytes), false) > 0)
    fail("it refers to itself with no object or array between");
}

Grammar Rules::finish(RuleId root) && {
  root_ = root;
  remove_dead_ends();
  check_recursion();
  return Grammar(std::make_shared<const Rules>(std::move(*this)));
}

}  // namespace bitlens::grammar
