#include "forward/runtime/profiler.h"

#include <algorithm>
#include <utility>

namespace bitlens {

void Profiler::start() {
  is_on_ = true;
  times_.clear();
  for (const ProjectionSpec& projection : inventory_.projections) {
    for (const RoleSpec& plane : projection.planes) stages_[plane.linear] = projection.stage;
  }
}

std::vector<OperationTime> Profiler::stop() {
  is_on_ = false;
  return std::exchange(times_, {});
}

void Profiler::charge(std::string_view stage) {
  if (!is_on_) return;
  backend_.synchronize();
  auto entry = std::ranges::find(times_, stage, &OperationTime::operation);
  if (entry == times_.end()) entry = times_.insert(entry, {std::string(stage)});
  const Clock::time_point now = Clock::now();
  entry->seconds += std::chrono::duration<double>(now - last_).count();
  last_ = now;
}

void Profiler::charge(const LinearSpec& linear) {
  if (is_on_) charge(stages_.at(&linear));
}

void Profiler::charge(const StateId& state) {
  if (is_on_)
    charge(std::ranges::find(inventory_.recurrent_states, state, &RecurrentStateSpec::id)->stage);
}

}  // namespace bitlens
