#include "forward/ops.h"

#include <algorithm>

namespace bitlens {

Value Ops::within(Value x, const std::optional<LimitsSpec>& limits) {
  return limits ? clamp(std::move(x), scalar(limits->low), scalar(limits->high)) : x;
}

void Ops::project_all(const Value& x, std::span<const Target> targets, std::span<Value> results) {
  const auto is_limited = [](const Target& target) {
    return target.linear->input_limits || target.linear->output_limits;
  };
  if (std::ranges::none_of(targets, is_limited)) return multiply(x, targets, results);
  for (size_t index = 0; index < targets.size(); ++index) {
    const LinearSpec& linear = *targets[index].linear;
    multiply(within(x, linear.input_limits), targets.subspan(index, 1), results.subspan(index, 1));
    results[index] = within(std::move(results[index]), linear.output_limits);
  }
}

Value Ops::merge_heads(const Value& x, const LinearSpec& linear, const HookPoint& shares) {
  return within(multiply_heads(within(x, linear.input_limits), linear, shares),
                linear.output_limits);
}

}  // namespace bitlens
