#include "backends/cpu/expert_mixer.h"

#include <cmath>
#include <numeric>

#include "backends/expert_choice.h"

namespace bitlens::cpu {

void ExpertMixer::score(const Routing& routing) {
  const int64_t experts = routing.logits.columns;
  workers_.for_each_row(routing.logits.rows, experts, [&](int64_t token, int /*thread*/) {
    const std::span scores(floats_at(routing.scores, token), experts);
    std::copy_n(floats_at(routing.logits, token), experts, scores.begin());
    if (routing.gating == Gating::softmax)
      return workers_.kernels.softmax(scores.data(), experts, 1);
    for (float& score : scores) score = 1 / (1 + std::exp(-score));
  });
}

void ExpertMixer::choose(const Routing& routing) {
  const int64_t experts = routing.logits.columns;
  const int64_t active = routing.chosen.columns;
  workers_.for_each_row(routing.logits.rows, experts * active,
                        [&](int64_t token, int /*thread*/) { choose_for_token(routing, token); });
}

void ExpertMixer::assign_slots(const Mixture& mixture) {
  const std::span chosen(floats_at(mixture.chosen, 0), mixture.chosen.size());
  const size_t experts = mixture.experts.size();
  slot_starts_.assign(experts + 1, 0);
  for (const float expert : chosen) ++slot_starts_.at(static_cast<size_t>(expert) + 1);
  std::partial_sum(slot_starts_.begin(), slot_starts_.end(), slot_starts_.begin());
  std::vector<int64_t> next = slot_starts_;
  slots_.resize(chosen.size());
  const size_t active = mixture.chosen.columns;
  for (size_t rank = 0; rank < active; ++rank) {
    for (size_t pair = rank; pair < chosen.size(); pair += active)
      slots_[pair] = static_cast<int32_t>(next[static_cast<size_t>(chosen[pair])]++);
  }
  first_slots_.clear();
  for (size_t index = 0; index < experts; ++index) {
    if (slot_starts_[index + 1] > slot_starts_[index]) first_slots_.push_back(slot_starts_[index]);
  }
}

std::vector<Plane> ExpertMixer::planes_of(const Mixture& mixture,
                                          std::initializer_list<const Matrix * Expert::*> roles,
                                          const Tensor& output) const {
  std::vector<Plane> planes;
  for (size_t index = 0; index < mixture.experts.size(); ++index) {
    const int64_t first = slot_starts_[index];
    const int64_t count = slot_starts_[index + 1] - first;
    if (count == 0) continue;
    const Expert& expert = mixture.experts[index];
    for (const auto role : roles)
      planes.push_back({expert.*role, expert.bias_of(role), output.slice(first, count)});
  }
  return planes;
}

void ExpertMixer::project_up(const Mixture& mixture, const Tensor* up) {
  assign_slots(mixture);
  const auto run = [&](std::initializer_list<const Matrix * Expert::*> roles, const Tensor& output,
                       Finish finish) {
    const Projector::Slots slots{roles.size(), first_slots_, slots_};
    projector_.run({mixture.input, mixture.norm, planes_of(mixture, roles, output), mixture.dtype,
                    finish, mixture.nonlinearity},
                   &slots);
  };
  const bool is_gated = mixture.experts.front().gate != nullptr;
  if (up == nullptr && !is_gated) return run({&Expert::up}, mixture.hidden, Finish::activate);
  if (up == nullptr) return run({&Expert::gate, &Expert::up}, mixture.hidden, Finish::activate);
  if (is_gated) run({&Expert::gate}, mixture.hidden, Finish::store);
  run({&Expert::up}, *up, Finish::store);
}

void ExpertMixer::project_down(const Mixture& mixture) {
  assign_slots(mixture);  // A hook may have run another mixture since.
  const int64_t width = mixture.output.columns;
  Tensor outputs{nullptr, mixture.output.dtype, std::ssize(slots_), width};
  outputs.data = outputs_.take<std::byte>(outputs.size() * size_of(outputs.dtype));
  const Projector::Slots slots{1, first_slots_};
  projector_.run(
      {mixture.hidden, nullptr, planes_of(mixture, {&Expert::down}, outputs), mixture.dtype},
      &slots);

  const int64_t active = mixture.chosen.columns;
  workers_.for_each_row(mixture.output.rows, active * width, [&](int64_t token, int /*thread*/) {
    std::vector<float> sums(width);
    const Row sum = row_of(sums.data(), width);
    for (int64_t rank = 0; rank < active; ++rank) {
      workers_.kernels.add(row_of(outputs, slots_[token * active + rank]),
                           floats_at(mixture.weights, token)[rank], sum);
    }
    workers_.kernels.copy(sum, row_of(mixture.output, token));
  });
}

}  // namespace bitlens::cpu
