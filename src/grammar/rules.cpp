#include "grammar/rules.h"

#include <algorithm>

#include "base/error.h"

namespace bitlens::grammar {
namespace {

constexpr size_t kMostWork = 24'000'000;

/// The smallest set of rules that is closed under `belongs(rule, set)`.
template <class Belongs>
std::vector<bool> least_set(const std::vector<Rule>& rules, const Belongs& belongs) {
  std::vector<bool> set(rules.size());
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    // Most rules come after their parts, but an automaton's states come before theirs.
    for (size_t step = 0; step < 2 * rules.size(); ++step) {
      const size_t rule = std::min(step, 2 * rules.size() - 1 - step);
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
  if (const auto known = texts_.find(text); known != texts_.end()) return known->second;
  if (text.size() == 1) return texts_[std::string(text)] = byte(bytes_in(text));
  std::vector<RuleId> parts;
  parts.reserve(text.size());
  for (size_t index = 0; index < text.size(); ++index)
    parts.push_back(this->text(text.substr(index, 1)));
  return texts_[std::string(text)] = sequence(std::move(parts));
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

RuleId Rules::without(std::span<const std::string> markers) {
  // What may follow a text, by its longest ending that starts a marker.
  std::map<std::string, RuleId> rests = {{"", declare()}};
  for (const std::string& marker : markers) {
    for (size_t size = 1; size < marker.size(); ++size)
      rests.try_emplace(marker.substr(0, size), declare());
  }
  for (const auto& [ending, rest] : rests) {
    spend(16 * (ending.size() + markers.size()));
    std::map<RuleId, ByteSet> moves;
    for (int next = 0; next < 256; ++next) {
      std::string longer = ending + static_cast<char>(next);
      const auto is_complete = [&](const std::string& marker) { return longer.ends_with(marker); };
      if (std::ranges::any_of(markers, is_complete)) continue;
      while (!rests.contains(longer)) longer.erase(0, 1);
      moves[rests[longer]].set(next);
    }
    extend(rest, text(""));
    for (const auto& [next, bytes] : moves) extend(rest, sequence({byte(bytes), next}));
  }
  return rests[""];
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
  texts_.clear();
  return Grammar(std::make_shared<const Rules>(std::move(*this)));
}

}  // namespace bitlens::grammar
