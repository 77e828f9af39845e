#include "backends/cpu/expert_mixer.h"

#include <cmath>
#include <numeric>

#include "base/error.h"

namespace bitlens::cpu {
namespace {

/// Writes the places of the largest logits, the first of equals first.
void choose_largest(std::vector<float> logits, std::span<float> chosen) {
  for (float& place : chosen) {
    const auto best = std::ranges::max_element(logits);
    place = static_cast<float>(best - logits.begin());
    *best = -INFINITY;
  }
}

}  // namespace

void ExpertMixer::route(const Routing& routing) {
  const int64_t experts = routing.logits.columns;
  const int64_t active = routing.chosen.columns;
  workers_.for_each_row(routing.logits.rows, experts * active, [&](int64_t token, int /*thread*/) {
    const float* logits = floats_at(routing.logits, token);
    const std::span chosen(floats_at(routing.chosen, token), active);
    const std::span weights(floats_at(routing.weights, token), active);
    std::vector<float> scores(logits, logits + experts);
    choose_largest(scores, chosen);
    if (routing.gating == Gating::softmax) workers_.kernels.softmax(scores.data(), experts, 1);
    for (int64_t rank = 0; rank < active; ++rank) {
      const float score = scores[static_cast<size_t>(chosen[rank])];
      weights[rank] = routing.gating == Gating::softmax ? score : 1 / (1 + std::exp(-score));
    }
    const float total =
        routing.renormalizes ? std::accumulate(weights.begin(), weights.end(), 0.0F) : 1;
    for (int64_t rank = 0; rank < active; ++rank) {
      weights[rank] /= total;
      if (routing.expert_scales != nullptr)
        weights[rank] *= routing.expert_scales[static_cast<size_t>(chosen[rank])];
    }
  });
}

void ExpertMixer::assign_slots(const Mixture& mixture) {
  const std::span chosen(floats_at(mixture.chosen, 0), mixture.chosen.size());
  const size_t experts = mixture.experts.size();
  slot_starts_.assign(experts + 1, 0);
  for (const float expert : chosen) {
    // A hook may have written anything here.
    if (!(expert >= 0 && expert < static_cast<float>(experts)) || expert != std::floor(expert)) {
      fail("expected the number of one of {} experts, found {}", experts, expert);
    }
    ++slot_starts_[static_cast<size_t>(expert) + 1];
  }
  std::partial_sum(slot_starts_.begin(), slot_starts_.end(), slot_starts_.begin());
  std::vector<int64_t> next = slot_starts_;
  slots_.clear();
  for (const float expert : chosen)
    slots_.push_back(static_cast<int32_t>(next[static_cast<size_t>(expert)]++));
}

void ExpertMixer::run_experts(const Mixture& mixture, const Tensor& hidden, const Tensor& outputs) {
  std::vector<Plane> gated;
  std::vector<Plane> down;
  std::vector<int64_t> first_slots;
  for (size_t index = 0; index < mixture.experts.size(); ++index) {
    const Expert& expert = mixture.experts[index];
    const int64_t first = slot_starts_[index];
    const int64_t count = slot_starts_[index + 1] - first;
    if (count == 0) continue;
    first_slots.push_back(first);
    gated.push_back({expert.gate, nullptr, hidden.slice(first, count)});
    gated.push_back({expert.up});
    down.push_back({expert.down, nullptr, outputs.slice(first, count)});
  }
  const Projector::Slots from_tokens{2, first_slots, slots_};
  projector_.run(
      {mixture.input, mixture.norm, gated, mixture.dtype, Finish::activate, mixture.nonlinearity},
      &from_tokens);
  const Projector::Slots from_slots{1, first_slots};
  projector_.run({hidden, nullptr, down, mixture.dtype}, &from_slots);
}

void ExpertMixer::mix(const Mixture& mixture) {
  assign_slots(mixture);
  const int64_t slots = std::ssize(slots_);
  const auto tensor_in = [&](Scratch& scratch, DType dtype, int64_t columns) {
    return Tensor{scratch.take<std::byte>(slots * columns * size_of(dtype)), dtype, slots, columns};
  };
  const int64_t width = mixture.output.columns;
  const Tensor outputs = tensor_in(outputs_, mixture.output.dtype, width);
  run_experts(mixture, tensor_in(hidden_, mixture.dtype, mixture.experts[0].up->rows()), outputs);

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
