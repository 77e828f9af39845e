#include "forward/runtime/sequence_operations.h"

#include <algorithm>
#include <utility>

namespace bitlens {
namespace {

Appendage appendage_of(StepContext& step, const AttentionTensors& tensors, size_t index) {
  const PlacedSegment& whole = step.rows.whole()[index];
  const KvStore& store = whole.cache->kv_store(step.port.layer);
  return {whole.rows_of(tensors.keys),
          store.latent_width > 0 ? Tensor{} : whole.rows_of(tensors.values), store, whole.first};
}

Attention attention_of(StepContext& step, const AttentionTensors& tensors,
                       const AttentionSettings& settings, const PlacedSegment& live) {
  return {.queries = live.rows_of(tensors.queries),
          .cache = live.cache->kv_store(step.port.layer),
          .first_position = live.first,
          .scale = settings.scale,
          .output = live.rows_of(tensors.output),
          .window = settings.window,
          .cap = settings.cap,
          .key_mask = live.resident_mask,
          .last_keys = settings.is_always_causal ? nullptr : live.resident_last_visible,
          .sinks = settings.sinks != nullptr ? step.model.weights.array(*settings.sinks).values
                                             : nullptr};
}

/// For each segment: puts its keys and values into its cache, which it may share with the next, and
/// calls `work(job, index)` if any of its tokens go on.
template <class Work>
void for_each_attention(StepContext& step, const AttentionTensors& tensors,
                        const AttentionSettings& settings, const Work& work) {
  for (size_t index = 0; index < step.rows.live().size(); ++index) {
    if (tensors.keys.data != nullptr) {
      const auto [keys, values, store, first] = appendage_of(step, tensors, index);
      step.model.backend.append(keys, values, store, first);
    }
    step.profiler.charge("RoPE and cache");
    const PlacedSegment& live = step.rows.live()[index];
    if (live.tokens == 0) continue;
    work(attention_of(step, tensors, settings, live), index);
    step.profiler.charge("attention");
  }
}

bool shares_a_cache(const std::vector<PlacedSegment>& segments) {
  std::vector<const SequenceCache*> caches(segments.size());
  std::ranges::transform(segments, caches.begin(), &Segment::cache);
  std::ranges::sort(caches);
  return std::ranges::adjacent_find(caches) != caches.end();
}

void attend_together(StepContext& step, const AttentionTensors& tensors,
                     const AttentionSettings& settings) {
  std::vector<Appendage> appendages;
  std::vector<Attention> jobs;
  for (size_t index = 0; index < step.rows.live().size(); ++index) {
    if (tensors.keys.data != nullptr) appendages.push_back(appendage_of(step, tensors, index));
    const PlacedSegment& live = step.rows.live()[index];
    if (live.tokens > 0) jobs.push_back(attention_of(step, tensors, settings, live));
  }
  step.model.backend.append_all(appendages);
  step.profiler.charge("RoPE and cache");
  step.model.backend.attend_all(jobs);
  step.profiler.charge("attention");
}

void attend_in_parts(StepContext& step, const AttentionTensors& tensors,
                     const AttentionSettings& settings, const AttentionPoints& points) {
  Backend& backend = step.model.backend;
  const PlacedSegment& first = step.rows.live().front();
  const int64_t sequences = std::ssize(step.rows.live());
  const int64_t heads = tensors.queries.columns / first.cache->kv_store(step.port.layer).head_width;
  const int64_t rows = heads * first.tokens;
  const int64_t keys = first.first + first.tokens;
  std::vector<int64_t> shape = {heads, first.tokens, keys};
  if (step.port.has_sequence_axis) shape.insert(shape.begin(), sequences);

  const BufferPool::Loan scores = step.pool.take(DType::f32, sequences * rows, keys);
  const auto own_scores = [&](size_t index) { return scores.slice(index * rows, rows); };
  std::vector<Attention> jobs;
  for_each_attention(step, tensors, settings, [&](const Attention& job, size_t index) {
    backend.score_keys(job, own_scores(index));
    jobs.push_back(job);
  });
  step.port.offer(points.scores, scores, shape);
  for (size_t index = 0; index < jobs.size(); ++index)
    backend.softmax(jobs[index], own_scores(index));
  step.port.offer(points.pattern, scores, shape);
  for_each_attention(step, tensors, settings, [&](const Attention& job, size_t index) {
    backend.mix_values(job, own_scores(index));
  });
}

/// Calls `work(range, state)` for each range of real tokens, in order, with its sequence's state.
/// Padding is passed over, and so leaves no trace there. A range ends where a snapshot is due.
template <class Work>
void for_each_recurrence(StepContext& step, const StateId& id, const Work& work) {
  for (const PlacedSegment& segment : step.rows.live()) {
    const Tensor& state = segment.cache->recurrent_state(id);
    if (segment.first == 0)
      step.model.backend.write(std::vector<float>(state.size()).data(), state);
    const auto run_rows = [&, ranges = segment.ranges(true)](int64_t first, int64_t end) {
      for (const auto& [first_row, rows] : ranges) {
        const int64_t start = std::max(first, first_row);
        const int64_t count = std::min(end, first_row + rows) - start;
        if (count > 0) work(PlacedSegment::Range{start, count}, floats_of(state));
      }
    };
    int64_t row = segment.first_row;
    for (const int64_t length : segment.cache->pending_lengths()) {
      const int64_t end = segment.first_row + length - segment.first;
      run_rows(std::exchange(row, end), end);
      segment.cache->record(id, length);
    }
    run_rows(row, segment.first_row + segment.tokens);
  }
  step.profiler.charge(id);
}

}  // namespace

void attend_by_sequence(StepContext& step, const AttentionTensors& tensors,
                        const AttentionSettings& settings, const AttentionPoints& points) {
  if (step.port.is_hooked(points.scores) || step.port.is_hooked(points.pattern))
    return attend_in_parts(step, tensors, settings, points);
  if (!shares_a_cache(step.rows.live())) return attend_together(step, tensors, settings);
  for_each_attention(step, tensors, settings, [&](const Attention& job, size_t /*index*/) {
    step.model.backend.attend(job);
  });
}

void convolve_by_sequence(StepContext& step, const Tensor& x, const ArraySpec& kernel,
                          Nonlinearity f, const StateId& id) {
  const Weights::Array& taps = step.model.weights.array(kernel);
  for_each_recurrence(step, id, [&](const PlacedSegment::Range& range, float* history) {
    step.model.backend.convolve(
        {x.slice(range.first_row, range.rows), kernel.depth, taps.values, taps.bias, history, f});
  });
}

void scan_by_sequence(StepContext& step, const Scan& scan, const StateId& id) {
  for_each_recurrence(step, id, [&](const PlacedSegment::Range& range, float* state) {
    Scan part = scan;
    for (Tensor* tensor : {&part.values, &part.steps, &part.gate, &part.b, &part.c})
      *tensor = tensor->slice(range.first_row, range.rows);
    part.state = state;
    step.model.backend.scan(part);
  });
}

void linear_attention_by_sequence(StepContext& step, const LinearAttention& job,
                                  const StateId& id) {
  for (const PlacedSegment& segment : step.rows.live()) {
    for (const PlacedSegment::Range& padding : segment.ranges(false)) {
      const Tensor rows = job.output.slice(padding.first_row, padding.rows);
      step.model.backend.write(std::vector<float>(rows.size()).data(), rows);
    }
  }
  for_each_recurrence(step, id, [&](const PlacedSegment::Range& range, float* state) {
    LinearAttention part = job;
    for (Tensor* tensor :
         {&part.queries, &part.keys, &part.values, &part.decay, &part.strength, &part.output})
      if (tensor->data != nullptr) *tensor = tensor->slice(range.first_row, range.rows);
    part.state = state;
    step.model.backend.linear_attention(part);
  });
}

}  // namespace bitlens
