#include "generate/scheduler/prefix_cache.h"

#include <algorithm>

namespace bitlens {
namespace {

/// Whether the same tokens would leave the same cache.
bool runs_alike(const Sequence& sequence, const std::shared_ptr<const Steering>& steering,
                const std::shared_ptr<const ResidentAdapter>& adapter) {
  if (sequence.adapter != adapter) return false;
  return sequence.steering && steering ? *sequence.steering == *steering
                                       : sequence.steering == steering;
}

}  // namespace

PrefixCache::PrefixCache(Driver& driver, int64_t most_sequences)
    : driver_(driver), most_sequences_(most_sequences) {}

void PrefixCache::keep(std::unique_ptr<Sequence> sequence) {
  sequence->tokens.resize(sequence->done);
  std::erase_if(sequence->tiles,
                [&](const SeenTile& tile) { return tile.first >= sequence->done; });
  for (SeenTile& tile : sequence->tiles) tile.features = nullptr;
  driver_.plan_snapshots(*sequence, {});
  sequence->cache.forget_undo();
  if (sequence->draft) sequence->draft->states = std::vector<float>();
  if (sequence->tokens.empty()) return;
  const auto twin = std::ranges::find_if(kept_, [&](const std::unique_ptr<Sequence>& other) {
    return other->tokens == sequence->tokens &&
           runs_alike(*other, sequence->steering, sequence->adapter) &&
           length_with_same_tiles(other->tiles, sequence->tiles, sequence->done) == sequence->done;
  });
  if (twin != kept_.end()) remove(twin);
  kept_.push_front(std::move(sequence));
  bytes_ += kept_.front()->bytes();
  if (std::ssize(kept_) > most_sequences_) remove(std::prev(kept_.end()));
}

std::unique_ptr<Sequence> PrefixCache::remove(Kept::iterator place) {
  std::unique_ptr<Sequence> sequence = std::move(*place);
  kept_.erase(place);
  bytes_ -= sequence->bytes();
  return sequence;
}

void PrefixCache::shrink_to(uint64_t bytes) {
  while (bytes_ > bytes) remove(std::prev(kept_.end()));
}

PrefixCache::Match PrefixCache::best_match(const Job& job, const Jobs& running) const {
  Match best;
  const auto consider = [&](const Sequence& sequence) {
    const int64_t length = driver_.reusable(sequence, job.tokens, job.tiles, job.first_output());
    if (length > best.length && runs_alike(sequence, job.steering(), job.adapter()))
      best = {&sequence, length};
  };
  for (const std::unique_ptr<Sequence>& sequence : kept_) consider(*sequence);
  for (const std::unique_ptr<Job>& other : running) consider(*other->sequence);
  return best;
}

bool PrefixCache::should_wait(const Job& job, const Jobs& running) const {
  constexpr int64_t kWorthAStep = 16;
  const auto wanted = std::span(job.tokens).first(job.first_output());
  int64_t coming = 0;
  for (const std::unique_ptr<Job>& other : running) {
    const int64_t common = length_with_same_tiles(
        job.tiles, other->tiles, std::ranges::mismatch(wanted, other->tokens).in1 - wanted.begin());
    if (common > other->sequence->done &&
        runs_alike(*other->sequence, job.steering(), job.adapter()))
      coming = std::max(coming, common);
  }
  return coming >= kWorthAStep && coming - best_match(job, running).length >= kWorthAStep;
}

std::unique_ptr<Sequence> PrefixCache::sequence_for(const Job& job, const Jobs& running,
                                                    uint64_t room) {
  shrink_to(room);
  const uint64_t needed = driver_.bytes_for(std::ssize(job.tokens));
  const auto [source, length] = best_match(job, running);
  const auto place = std::ranges::find(kept_, source, &std::unique_ptr<Sequence>::get);
  const bool is_kept = place != kept_.end();

  std::unique_ptr<Sequence> sequence;
  // Continuing a kept sequence loses the rest of it, so as a rule it is copied.
  if (is_kept && (length == source->done || source->bytes() + needed > room)) {
    sequence = remove(place);
  } else {
    if (is_kept) kept_.splice(kept_.begin(), kept_, place);
    shrink_to(room - needed);
    sequence = source != nullptr ? driver_.fork(*source, length) : driver_.start(job.steering());
  }
  sequence->adapter = job.adapter();
  sequence->tokens = job.tokens;
  sequence->tiles = job.tiles;
  driver_.rewind(*sequence, length);
  driver_.plan_snapshots(*sequence, job.boundaries());
  while (sequence->bytes() > room && sequence->shed_snapshot()) {
  }
  return sequence;
}

}  // namespace bitlens
