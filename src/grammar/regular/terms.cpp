#include "grammar/regular/terms.h"

#include <algorithm>
#include <set>

#include "grammar/rules.h"

namespace bitlens::grammar {

Terms::Terms() {
  for (Term fixed = kNothing; fixed <= kStart; ++fixed) add({Kind::fixed, {}, fixed});
}

void Terms::spend(int64_t work) {
  constexpr int64_t kMostSteps = 600'000;
  work_ += work;
  if (work_ > kMostSteps) throw TooIntricate();
}

Term Terms::add(Node node) {
  spend(1 + std::ssize(node.parts) / 4);
  const auto [place, is_new] = numbers_.try_emplace(std::move(node), nodes_.size());
  if (is_new) nodes_.push_back(&place->first);
  return place->second;
}

Term Terms::one_of(const Characters& characters) {
  spend(std::ssize(characters.ranges()));
  const auto [place, is_new] = set_terms_.try_emplace(characters);
  if (is_new) {
    place->second = add({Kind::one_of, {}, static_cast<int32_t>(sets_.size())});
    sets_.push_back(characters);
  }
  return place->second;
}

Term Terms::then(Term first, Term second) {
  if (first == kNothing || second == kNothing) return kNothing;
  std::vector<Term> heads;  // A sequence always nests to the right.
  for (; nodes_[first]->kind == Kind::then; first = nodes_[first]->parts[1])
    heads.push_back(nodes_[first]->parts[0]);
  if (first != kEmptyText) heads.push_back(first);
  for (; !heads.empty(); heads.pop_back())
    second = second == kEmptyText ? heads.back() : add({Kind::then, {heads.back(), second}});
  return second;
}

Term Terms::repeat(Term term, int32_t least, int32_t most) {
  if (least > most) return kNothing;
  return most == 0 ? kEmptyText : add({Kind::repeat, {term}, least, most});
}

Term Terms::anywhere(Term term) {
  const Term from_here = then(term, kAnyText);
  const Node& node = *nodes_[from_here];
  if (node.kind == Kind::then && node.parts[0] == kStart) return from_here;
  return then(repeat(one_of(Characters::all()), 0, kUnbounded), from_here);
}

Term Terms::negation(Term term) {
  if (term == kNothing || term == kAnyText) return term == kNothing ? kAnyText : kNothing;
  return add({Kind::negation, {term}});
}

Term Terms::join(Kind kind, const std::vector<Term>& terms) {
  const Term neutral = kind == Kind::either ? kNothing : kAnyText;
  std::vector<Term> parts;
  for (const Term term : terms) {
    const Node& node = *nodes_[term];
    if (term == negation(neutral)) return term;
    if (node.kind == kind) {
      parts.insert(parts.end(), node.parts.begin(), node.parts.end());
    } else if (term != neutral) {
      parts.push_back(term);
    }
  }
  std::ranges::sort(parts);
  parts.erase(std::unique(parts.begin(), parts.end()), parts.end());
  if (parts.size() < 2) return parts.empty() ? neutral : parts[0];
  return add({kind, std::move(parts)});
}

Term Terms::derive(Term term, int32_t character, bool is_first) {
  constexpr int kDeepestLookAhead = 200;
  const std::tuple key(term, character, is_first);
  if (const auto known = derivatives_.find(key); known != derivatives_.end()) return known->second;
  if (++depth_ > kDeepestLookAhead) throw TooIntricate();
  std::vector<Term> branches;
  std::set<Term> seen;
  for (std::vector<Term> opened = {term}; !opened.empty();) {
    const Term next = opened.back();
    opened.pop_back();
    spend(1);
    if (seen.insert(next).second)
      branches.push_back(derive_head(next, character, is_first, opened));
  }
  --depth_;
  return derivatives_[key] = either(branches);
}

/// The derivative if the term's head reads the character. What the term can become without reading
/// goes to `opened`.
Term Terms::derive_head(Term term, int32_t character, bool is_first, std::vector<Term>& opened) {
  const bool is_sequence = nodes_[term]->kind == Kind::then;
  const Term head = is_sequence ? nodes_[term]->parts[0] : term;
  const Term rest = is_sequence ? nodes_[term]->parts[1] : kEmptyText;
  const Node& node = *nodes_[head];
  const auto derived = [&](Term part) { return derive(part, character, is_first); };
  switch (node.kind) {
    case Kind::fixed:
      if (head == kStart && is_first) opened.push_back(rest);
      return head == kAnyText || (head == kEmptyText && character == kEnd) ? kAnyText : kNothing;
    case Kind::one_of: return sets_[node.least].contains(character) ? rest : kNothing;
    case Kind::ahead: return both({derived(node.parts[0]), derived(rest)});
    case Kind::negation: return negation(derived(node.parts[0]));
    case Kind::both: {
      std::vector<Term> parts = node.parts;
      for (Term& part : parts) part = derived(part);
      return both(parts);
    }
    case Kind::either:
      for (const Term part : node.parts) opened.push_back(then(part, rest));
      break;
    case Kind::repeat: {
      const int32_t most = node.most == kUnbounded ? kUnbounded : node.most - 1;
      const Term again = repeat(node.parts[0], std::max(node.least - 1, 0), most);
      opened.push_back(then(node.parts[0], then(again, rest)));
      if (node.least == 0) opened.push_back(rest);
      break;
    }
    case Kind::then: break;
  }
  return kNothing;
}

std::vector<Characters> Terms::alphabet() {
  std::set<int32_t> starts = {0, Characters::kLast + 1};
  for (const Characters& set : sets_) {
    for (const auto& [first, last] : set.ranges()) starts.insert({first, last + 1});
  }
  spend(std::ssize(starts) * std::ssize(sets_) / 8);
  std::map<std::vector<bool>, std::vector<Characters::Range>> by_membership;
  for (auto start = starts.begin(); *start <= Characters::kLast; ++start) {
    std::vector<bool> membership;
    membership.reserve(sets_.size());
    for (const Characters& set : sets_) membership.push_back(set.contains(*start));
    by_membership[membership].emplace_back(*start, *std::next(start) - 1);
  }
  std::vector<Characters> letters;
  letters.reserve(by_membership.size());
  for (const auto& entry : by_membership) letters.emplace_back(entry.second);
  return letters;
}

}  // namespace bitlens::grammar
