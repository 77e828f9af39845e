#include "grammar/members.h"

#include <algorithm>
#include <tuple>

namespace bitlens::grammar {
namespace {

/// Each of the free members doubles the rules.
constexpr int64_t kMostOrders = 512;

class MemberLister {
 public:
  MemberLister(std::span<const Presence> members, const MemberSpelling& spelling, Rules& rules)
      : members_(members), spelling_(spelling), rules_(rules) {
    const int64_t optional = std::ranges::count(members, Presence::optional);
    const bool may_mix =
        optional < 16 && (std::ssize(members) - optional + 1) << optional <= kMostOrders;
    for (size_t index = 0; index < members.size(); ++index) {
      const bool is_free =
          members[index] == Presence::repeated || (may_mix && members[index] == Presence::optional);
      (is_free ? free_ : ordered_).push_back(index);
    }
  }

  RuleId list() {
    const RuleId whole = rest_from({0, 0, 0});
    while (!unfinished_.empty()) {
      const Progress progress = unfinished_.back();
      unfinished_.pop_back();
      finish(progress);
    }
    return whole;
  }

 private:
  /// How many of the ordered members are past, a bit for each free one that is, and the state.
  using Progress = std::tuple<size_t, uint32_t, int>;

  RuleId rest_from(const Progress& progress) {
    const auto [place, is_new] = rests_.try_emplace(progress);
    if (is_new) {
      place->second = rules_.declare();
      unfinished_.push_back(progress);
    }
    return place->second;
  }

  void finish(const Progress& progress) {
    const auto [past, seen, state] = progress;
    const RuleId rest = rests_[progress];
    const auto offer = [&, from = state](size_t member, size_t then_past, uint32_t then_seen) {
      const auto [steps, is_new] = steps_.try_emplace({member, from});
      if (is_new) steps->second = spelling_.member(member, from);
      for (const auto& [rule, next] : steps->second)
        rules_.extend(rest, rules_.sequence({rule, rest_from({then_past, then_seen, next})}));
    };
    for (size_t index = 0; index < free_.size(); ++index) {
      const uint32_t bit = members_[free_[index]] == Presence::repeated ? 0 : 1U << index;
      if ((seen & bit) == 0) offer(free_[index], past, seen | bit);
    }
    if (past == ordered_.size()) return rules_.extend(rest, spelling_.end(state));
    offer(ordered_[past], past + 1, seen);
    if (members_[ordered_[past]] == Presence::optional)
      rules_.extend(rest, rest_from({past + 1, seen, state}));
  }

  std::span<const Presence> members_;
  const MemberSpelling& spelling_;
  Rules& rules_;
  std::vector<size_t> ordered_;
  std::vector<size_t> free_;
  std::map<Progress, RuleId> rests_;
  std::vector<Progress> unfinished_;
  std::map<std::pair<size_t, int>, std::vector<MemberSpelling::Step>> steps_;
};

}  // namespace

RuleId list_members(std::span<const Presence> members, const MemberSpelling& spelling,
                    Rules& rules) {
  return MemberLister(members, spelling, rules).list();
}

}  // namespace bitlens::grammar
