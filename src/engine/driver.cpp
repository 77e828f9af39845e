#include "engine/driver.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/os/system.h"

namespace bitlens {
namespace {

/// Tokens whose logits are computed together; with a large vocabulary, each takes half a megabyte.
constexpr int64_t kLogitRows = 48;

SequenceCache::Sizes cache_sizes(const LoadedModel& model, const DriverOptions& options) {
  const ModelInfo& info = model.info;
  return {.dtype = info.kv_dtype,
          .context = options.capacity > 0 ? options.capacity : info.context,
          .batch_size = options.capacity > 0 ? options.capacity : model.longest_step(),
          .ungroups_queries = options.hooks.ungroup_queries,
          .grows = options.caches_grow,
          .is_quantized = info.kv_quantization != KvQuantization::none};
}

ResidentModel resident_decoder(const LoadedModel& model) {
  const DType dtype = model.info.dtype;
  return {model.weights, *model.backend, *model.host_memory, dtype,
          model.spec.stack.residual_dtype(dtype)};
}

/// Appends a draft head's states for the positions from `first` to `end`. Zeros stand for any that
/// it lacks, which can only spoil a guess.
void append_states(const Sequence& draft, int64_t first, int64_t end, int64_t width,
                   std::vector<float>& states) {
  for (int64_t position = first; position < end; ++position) {
    const int64_t start = (position - draft.first_state) * width;
    if (start < 0 || start >= std::ssize(draft.states)) {
      states.resize(states.size() + width);
    } else {
      states.insert(states.end(), draft.states.begin() + start,
                    draft.states.begin() + start + width);
    }
  }
}

}  // namespace

Driver::Driver(LoadedModel& model, DriverOptions options)
    : adapter(model.adapter),
      model_(model),
      sizes_(cache_sizes(model, options)),
      longest_short_rope_(model.inventory().longest_short_rope()),
      ops_(resident_decoder(model), options.hooks, std::move(options.adjustments)) {}

void Driver::set_draft(LoadedModel* draft) {
  draft_ = draft != nullptr ? std::make_unique<Driver>(*draft, DriverOptions{.caches_grow = true})
                            : nullptr;
}

Sequence& Driver::draft_of(Sequence& sequence) {
  if (!sequence.draft) sequence.draft = draft_->start();
  return *sequence.draft;
}

std::unique_ptr<Sequence> Driver::start(std::shared_ptr<const Steering> steering) {
  const std::lock_guard lock(model_.backend_mutex);
  auto sequence =
      std::make_unique<Sequence>(Sequence{{model_.inventory(), *model_.backend, sizes_}});
  steer(*sequence, std::move(steering));
  sequence->adapter = adapter;
  if (draft_) sequence->draft = draft_->start();
  return sequence;
}

std::unique_ptr<Sequence> Driver::fork(const Sequence& sequence, int64_t length) {
  const std::lock_guard lock(model_.backend_mutex);
  auto copy = std::make_unique<Sequence>(
      Sequence{{model_.inventory(), *model_.backend, sizes_},
               sequence.steering,
               sequence.resident_steering,
               {sequence.tokens.begin(), sequence.tokens.begin() + length},
               length,
               sequence.has_long_rope});
  for (const SeenTile& tile : sequence.tiles) {
    if (tile.first < length) copy->tiles.push_back(tile);
  }
  copy->adapter = sequence.adapter;
  copy->cache.copy_from(sequence.cache, length);
  if (sequence.draft) {
    const Sequence& draft = *sequence.draft;
    const int64_t kept = draft.cache.resume_point(std::min(draft.done, length));
    copy->draft = kept > 0 ? draft_->fork(draft, kept) : draft_->start();
  }
  return copy;
}

void Driver::steer(Sequence& sequence, std::shared_ptr<const Steering> steering) {
  const std::lock_guard lock(model_.backend_mutex);
  sequence.resident_steering =
      steering ? ResidentSteering(*steering, *model_.backend) : ResidentSteering();
  sequence.steering = std::move(steering);
}

int64_t Driver::reusable(const Sequence& sequence, std::span<const Token> tokens,
                         const SeenTiles& tiles, int64_t first_output) const {
  const auto held = std::span(sequence.tokens).first(sequence.done);
  const int64_t common = length_with_same_tiles(
      sequence.tiles, tiles,
      std::ranges::mismatch(held, tokens.first(first_output)).in1 - held.begin());
  const bool has_long_rope = first_output >= longest_short_rope_;
  return has_long_rope == sequence.has_long_rope ? sequence.cache.resume_point(common) : 0;
}

void Driver::rewind(Sequence& sequence, int64_t length) {
  const std::lock_guard lock(model_.backend_mutex);
  sequence.done = sequence.cache.rewind(length);
}

void Driver::plan_snapshots(Sequence& sequence, std::span<const int64_t> boundaries) const {
  if (!info().can_rewind) sequence.cache.plan_snapshots(boundaries);
}

uint64_t Driver::bytes_for(int64_t length) const {
  return SequenceCache::bytes_for(model_.inventory(), *model_.backend, sizes_, length) +
         (draft_ ? draft_->bytes_for(length) : 0);
}

int64_t Driver::room_for_guesses(const Sequence& sequence) const {
  constexpr int64_t kMostUndone = 5;  // Each takes a copy of the recurrent states.
  const int64_t length = std::ssize(sequence.tokens);
  const int64_t room =
      std::min(end_of_rope_range(length - 1, sizes_.context) - length, info().batch_size - 1);
  return is_recurrent() ? std::min(room, kMostUndone) : room;
}

uint64_t Driver::spare_bytes() const {
  const uint64_t all = model_.backend->memory_bytes().value_or(physical_memory());
  return all -
         std::min(all, info().weight_bytes +
                           (draft_ && !draft_->takes_states() ? draft_->info().weight_bytes : 0));
}

int64_t Driver::end_of_rope_range(int64_t first_output, int64_t length) const {
  return first_output < longest_short_rope_ ? std::min(length, longest_short_rope_) : length;
}

int64_t Driver::resume(Sequence& sequence, const SeenTiles& tiles, int64_t done,
                       bool has_long_rope) {
  if (std::exchange(sequence.has_long_rope, has_long_rope) != has_long_rope) sequence.cache.reset();
  const std::lock_guard lock(model_.backend_mutex);
  int64_t first = sequence.cache.rewind(done);
  while (model_.spec.sees_tiles_both_ways && tile_across(tiles, first) != nullptr)
    first = sequence.cache.rewind(tile_across(tiles, first)->first);
  return first;
}

int64_t Driver::end_outside_tiles(const SeenTiles& tiles, int64_t first, int64_t end) const {
  const SeenTile* tile = model_.spec.sees_tiles_both_ways ? tile_across(tiles, end) : nullptr;
  if (tile == nullptr) return end;
  return tile->first > first ? tile->first : tile->end();
}

TowerRunner& Driver::tower() {
  const std::lock_guard lock(model_.backend_mutex);
  if (!tower_) tower_ = std::make_unique<TowerRunner>(model_, ops_.options());
  tower_->ops().check_interrupt = ops_.check_interrupt;
  return *tower_;
}

std::deque<SegmentTiles> Driver::show_tiles(std::span<SeenTiles* const> tiles,
                                            std::span<Segment> segments) {
  std::vector<SeenTile*> unseen;
  for (size_t index = 0; index < segments.size(); ++index) {
    if (tiles[index] == nullptr) continue;
    const Segment& segment = segments[index];
    for (SeenTile& tile : *tiles[index]) {
      const bool is_in_step =
          tile.end() > segment.first && tile.first < segment.first + segment.tokens;
      // Features are kept only for a tile that the step before has begun.
      if (!is_in_step || tile.first >= segment.first) tile.features = nullptr;
      if (is_in_step && !tile.features) unseen.push_back(&tile);
    }
  }
  if (!unseen.empty()) {
    const std::lock_guard lock(model_.backend_mutex);
    tower().encode(unseen);
  }
  std::deque<SegmentTiles> shown;
  for (size_t index = 0; index < segments.size(); ++index) {
    if (tiles[index] != nullptr && !tiles[index]->empty())
      shown.emplace_back(model_, *tiles[index], segments[index]);
  }
  return shown;
}

void Driver::run_step(std::span<const Segment> segments, bool has_sequence_axis,
                      std::span<const float> residual, const LayerRange& layers) {
  const std::lock_guard lock(model_.backend_mutex);
  residual_ = {};
  outputs_.clear();
  ops_.begin_step(segments, has_sequence_axis);
  residual_ = run_decoder(ops_, model_.spec, layers,
                          residual.empty() ? Value() : ops_.load(residual, Precision::residual));
  ops_.end_step();
  for (size_t index = 0; index < segments.size(); ++index) {
    const int64_t end = segments[index].first + segments[index].tokens;
    for (int64_t position = end - segments[index].outputs; position < end; ++position)
      outputs_.push_back({index, position});
  }
}

int64_t Driver::advance(std::span<const Share> shares, const Receiver& receiver) {
  const bool feeds_head = draft_ && draft_->takes_states() && !has_hooks();
  std::vector<Segment> segments;
  std::vector<SeenTiles*> tiles;
  std::vector<float> states;
  int64_t tokens = 0;
  for (const auto& [sequence, first_output, most_tokens] : shares) {
    const int64_t first =
        resume(*sequence, sequence->tiles, sequence->done, first_output >= longest_short_rope_);
    const int64_t end =
        end_outside_tiles(sequence->tiles, first,
                          std::min(end_of_rope_range(first_output, std::ssize(sequence->tokens)),
                                   first + most_tokens));
    tiles.push_back(&sequence->tiles);
    segments.push_back(
        {.cache = &sequence->cache,
         .first = first,
         .tokens = end - first,
         .outputs = std::clamp<int64_t>(end - (feeds_head ? 0 : first_output), 0, end - first),
         .ids = std::span(sequence->tokens).subspan(first, end - first),
         .steering = &sequence->resident_steering,
         .has_long_rope = sequence->has_long_rope,
         .adapter = sequence->adapter.get()});
    if (takes_states()) append_states(*sequence, first, end, info().shape.width, states);
    sequence->done = end;
    tokens += end - first;
  }
  const std::deque<SegmentTiles> shown = show_tiles(tiles, segments);
  run_step(segments, false, states);
  if (feeds_head) hand_states_to_drafts(shares, segments);

  for (Output& output : outputs_)
    output.wants_logits = output.position >= shares[output.segment].first_output;
  const int64_t outputs = std::ssize(outputs_);
  const int64_t most_rows = hooks_watch_logits() ? outputs : kLogitRows;
  for (int64_t first = 0; first < outputs;) {
    int64_t count = 0;
    while (count < std::min(most_rows, outputs - first) && outputs_[first + count].wants_logits)
      ++count;
    if (count > 0) deliver_logits(first, count, receiver);
    first += std::max<int64_t>(count, 1);
  }
  return tokens;
}

void Driver::deliver_logits(int64_t first, int64_t count, const Receiver& receiver) {
  logits_ = {};
  logits_ = unchecked_logits(first, count);
  for (int64_t row = 0; row < count; ++row) {
    const Output output = outputs_[first + row];
    std::span<const float> logits;
    try {
      logits = checked_row(logits_, first, row);
    } catch (const Error&) {
      if (!receiver.on_failure) throw;
      receiver.on_failure(output.segment, std::current_exception());
      continue;
    }
    receiver.on_logits(output.segment, output.position, logits);
  }
  if (receiver.on_flush) receiver.on_flush();
}

void Driver::hand_states_to_drafts(std::span<const Share> shares,
                                   std::span<const Segment> segments) {
  const Array all = final_states();
  const int64_t width = info().shape.width;
  auto next = all.values.begin();
  for (size_t index = 0; index < shares.size(); ++index) {
    Sequence& draft = draft_of(*shares[index].sequence);
    const Segment& segment = segments[index];
    draft.done = std::min(draft.done, segment.first);
    // The last state that it has run is kept, as the token after it may still change.
    const int64_t oldest = std::max<int64_t>(draft.done - 1, 0);
    std::vector<float> states;
    append_states(draft, oldest, segment.first, width, states);
    states.insert(states.end(), next, next + segment.tokens * width);
    next += segment.tokens * width;
    draft.states = std::move(states);
    draft.first_state = oldest;
  }
}

Array Driver::final_states() {
  const std::lock_guard lock(model_.backend_mutex);
  return ops_.fetch(
      run_final_states(ops_, model_.spec, ops_.select_outputs(residual_, 0, std::ssize(outputs_))));
}

void Driver::run_on_threads(int64_t tasks, const std::function<void(int64_t task)>& work) {
  const std::lock_guard lock(model_.backend_mutex);
  model_.backend->host_threads().run(tasks, [&](int64_t task, int /*thread*/) { work(task); });
}

void Driver::run_whole(const WholeStep& step) {
  const std::lock_guard lock(model_.backend_mutex);
  SequenceCache::Sizes passing = sizes_;
  passing.context = passing.batch_size = std::ranges::max(step.rows, {}, &Row::length).length;
  passing.is_for_one_step = true;
  std::deque<SequenceCache> passing_caches;  // Rows that are not kept share one where they can.

  std::vector<Segment> segments;
  std::vector<SeenTiles*> tiles;
  const SeenTiles no_tiles;
  int64_t first = step.done;
  for (const Row& row : step.rows) {
    tiles.push_back(row.tiles);
    // A row is long or short as a whole, as in transformers.
    const int64_t padding = std::ranges::count(row.mask, 0);
    Segment segment{.has_long_rope = row.length - padding > longest_short_rope_,
                    .adapter = adapter.get()};
    if (padding > 0) segment.mask = row.mask;
    if (row.past != nullptr) {
      first = std::min(first, resume(*row.past, row.tiles != nullptr ? *row.tiles : no_tiles,
                                     step.done, segment.has_long_rope));
    } else if (passing_caches.empty() || model_.inventory().shares_keys()) {
      passing_caches.emplace_back(model_.inventory(), *model_.backend, passing);
    }
    segment.cache = row.past != nullptr ? &row.past->cache : &passing_caches.back();
    segments.push_back(segment);
  }
  if (step.is_branching && first < step.done)
    fail("these tokens cannot branch off: at their length, RoPE has other frequencies");

  std::set<const SequenceCache*> caches;
  std::deque<std::vector<int64_t>> lists;  // That an encoder's segments point into.
  for (size_t index = 0; index < segments.size(); ++index) {
    const Row& row = step.rows[index];
    Segment& segment = segments[index];
    segment.first = first;
    segment.tokens = row.length - first;
    segment.outputs = step.wants_only_last ? 1 : row.length - step.done;
    if (!row.tokens.empty()) segment.ids = row.tokens.subspan(first);
    segment.second_text = row.second_text;
    if (const EncoderParts* encoder = pointer_to(model_.spec.encoder)) {
      std::vector<int64_t>& positions = lists.emplace_back(row.length);
      std::iota(positions.begin(), positions.end(), encoder->first_position);
      segment.positions = positions;
      segment.last_visible = lists.emplace_back(row.length, row.length - 1);
    }
    caches.insert(segment.cache);
  }
  const int64_t count = std::ssize(caches);
  model_.check_cache_room(count * segments[0].cache->filled_bytes(passing.context),
                          count * passing.context);
  const std::deque<SegmentTiles> shown = show_tiles(tiles, segments);
  run_step(segments, true, step.residual, step.layers);
}

Array Driver::unchecked_logits(int64_t first, int64_t count) {
  const std::lock_guard lock(model_.backend_mutex);
  return ops_.fetch(run_head(ops_, model_.spec, ops_.select_outputs(residual_, first, count)));
}

std::span<const float> Driver::checked_row(const Array& logits, int64_t first, int64_t row) const {
  const int64_t vocabulary = logits.shape[1];
  const std::span<const float> values = logits.values.subspan(row * vocabulary, vocabulary);
  model_.check_logits(values, outputs_[first + row].position, has_hooks());
  return values;
}

Array Driver::logits(int64_t first, int64_t count) {
  Array logits = unchecked_logits(first, count);
  for (int64_t row = 0; row < count; ++row) checked_row(logits, first, row);
  return logits;
}

Array Driver::residual() {
  const std::lock_guard lock(model_.backend_mutex);
  return ops_.fetch(residual_);
}

void Driver::run_final_norm_hooks() {
  const std::lock_guard lock(model_.backend_mutex);
  run_final_norm(ops_, model_.spec, ops_.select_outputs(residual_, 0, std::ssize(outputs_)));
}

void Driver::add_hook(std::string_view name, Hook hook, Access access) {
  const bool is_in_tower = name.starts_with(kTowerPrefix);
  const Site site =
      (is_in_tower ? model_.tower().sites() : model_.sites()).find(name, ops_.options());
  (is_in_tower ? tower().ops() : ops_).hooks().add(site, name, std::move(hook), access);
}

void Driver::clear_hooks() {
  ops_.hooks().clear();
  if (tower_) tower_->ops().hooks().clear();
}

bool Driver::hooks_watch_logits() const {
  const auto is_hooked = [&](const HookPoint& point) {
    return ops_.hooks().any_at(kNoLayer, point.name);
  };
  return is_hooked(kFinalNormPoints.scale) || is_hooked(kFinalNormPoints.normalized) ||
         is_hooked(kFinalNormPoints.output) || is_hooked(kUnembedPoint);
}

}  // namespace bitlens
