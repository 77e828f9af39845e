#include "engine/stepper.h"

#include "engine/model_state.h"
#include "model/rotations.h"

namespace bitlens {

Stepper::Stepper(Model model)
    : model_(std::move(model)),
      shared_(*model_.state_),
      decoder_(shared_.spec, *shared_.weights, *shared_.backend, *shared_.host_memory,
               shared_.info.dtype),
      unused_cache_(new_cache()) {}

SequenceCache Stepper::new_cache() {
  const std::lock_guard lock(shared_.backend_mutex);
  const SequenceCache::Sizes sizes{.dtype = shared_.info.kv_dtype,
                                   .context = shared_.info.context,
                                   .batch_size = shared_.info.batch_size,
                                   .grows = true};
  return {shared_.spec, *shared_.backend, sizes};
}

std::unique_ptr<Sequence> Stepper::start(std::shared_ptr<const Steering> steering) {
  const std::lock_guard lock(shared_.backend_mutex);
  auto sequence = std::make_unique<Sequence>(Sequence{new_cache(), steering});
  if (steering) sequence->resident_steering = ResidentSteering(*steering, *shared_.backend);
  return sequence;
}

std::unique_ptr<Sequence> Stepper::fork(const Sequence& sequence, int64_t length) {
  const std::lock_guard lock(shared_.backend_mutex);
  auto copy = std::make_unique<Sequence>(Sequence{
      new_cache(), sequence.steering, sequence.resident_steering, sequence.tokens, length});
  copy->tokens.resize(length);
  copy->cache.copy_start(sequence.cache, length);
  return copy;
}

int64_t Stepper::reusable(const Sequence& sequence, std::span<const Token> tokens,
                          int64_t first_output) const {
  const auto held = std::span(sequence.tokens).first(sequence.done);
  const int64_t common = std::ranges::mismatch(held, tokens.first(first_output)).in1 - held.begin();
  const bool is_long = next_leg(shared_.spec, first_output, std::ssize(tokens)).is_long;
  return sequence.cache.can_resume(common, is_long) ? common : 0;
}

uint64_t Stepper::spare_bytes() const {
  const uint64_t all = shared_.backend->memory_bytes().value_or(physical_memory());
  return all - std::min(all, shared_.info.weight_bytes);
}

int64_t Stepper::step(std::span<const Share> shares, const LogitsHandler& on_logits) {
  const std::lock_guard lock(shared_.backend_mutex);
  std::vector<Run> runs;
  std::vector<Token> tokens;
  std::vector<std::pair<size_t, int64_t>> outputs;  // The share and position of each.
  for (const auto& [sequence, first_output, most_tokens] : shares) {
    const Leg leg = next_leg(shared_.spec, first_output, std::ssize(sequence->tokens));
    const int64_t first = sequence->cache.resume(sequence->done, leg.is_long);
    const int64_t end = sequence->done = std::min(leg.end, first + most_tokens);
    const int64_t wanted = std::clamp<int64_t>(end - first_output, 0, end - first);
    for (int64_t position = end - wanted; position < end; ++position)
      outputs.emplace_back(runs.size(), position);
    runs.push_back(
        {&sequence->cache, first, end - first, wanted, {}, &sequence->resident_steering});
    tokens.insert(tokens.end(), sequence->tokens.begin() + first, sequence->tokens.begin() + end);
  }
  decoder_.step({.runs = runs, .tokens = tokens});

  const int64_t vocabulary = shared_.spec.vocabulary();
  for (int64_t first = 0; first < std::ssize(outputs); first += kLogitRows) {
    const int64_t rows = std::min(kLogitRows, std::ssize(outputs) - first);
    const Array logits = decoder_.logits(first, rows);
    for (int64_t row = 0; row < rows; ++row) {
      const auto [share, position] = outputs[first + row];
      on_logits(share, position, logits.values.subspan(row * vocabulary, vocabulary));
    }
  }
  return std::ssize(tokens);
}

void Stepper::check_logits(std::span<const float> logits, int64_t position) const {
  shared_.check_logits(logits, position, false);
}

}  // namespace bitlens
