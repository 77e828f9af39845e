#include "backends/gpu/attender.h"

#include <algorithm>

namespace bitlens::gpu {
namespace {

/// Keys are split until a launch has about so many blocks, which fill a large GPU.
constexpr int64_t kWantedBlocks = 512;
constexpr int64_t kMostSplits = 64;
static_assert(kMostSplits <= kBlockThreads, "join_splits has a thread for each");

/// Every sequence of a launch gets as many blocks as the longest, so a prompt has its own.
constexpr int64_t kMostTokensTogether = 16;

Cache cache_of(const KvStore& store) {
  return {address_of(store.data),
          static_cast<int>(store.dtype),
          to_int(round_up(store.capacity, kPageSlots)),
          to_int(store.heads),
          to_int(store.head_width),
          to_int(store.latent_width)};
}

AttentionJob attention_job(const Attention& attention, const Tensor& scores = {}) {
  return {cache_of(attention.cache),
          rows_of(attention.queries),
          rows_of(attention.output),
          address_of(attention.key_mask),
          address_of(attention.last_keys),
          address_of(attention.sinks),
          address_of(scores.data),
          to_int(attention.queries.rows),
          to_int(attention.heads()),
          to_int(attention.first_position),
          to_int(attention.window),
          attention.scale,
          attention.cap};
}

/// From the start of the first page that any token sees.
int64_t keys_seen(const Attention& attention) {
  return attention.keys() - attention.first_key_of(0) / kPageSlots * kPageSlots;
}

Rows rows_from(Rows rows, int64_t first) {
  rows.start += first * rows.stride * size_of(static_cast<DType>(rows.dtype));
  return rows;
}

RotateJob turn_from(RotateJob job, int64_t first_row) {
  job.heads = rows_from(job.heads, first_row);
  job.table = rows_from(job.table, first_row);
  return job;
}

bool touches(const Rotation& rotation, const Tensor& tensor) {
  return rotation.job.heads.start < end_of(tensor) &&
         address_of(tensor.data) < rows_from(rotation.job.heads, rotation.rows).start;
}

/// Whether the second rotation is of just these keys, in order, and the first of other memory with
/// as many rows.
bool are_of_queries_and_keys(std::span<const Rotation> rotations,
                             std::span<const Appendage> sequences) {
  if (rotations.size() != 2 || rotations[0].rows != rotations[1].rows) return false;
  const RotateJob& turn = rotations[1].job;
  int64_t row = 0;
  for (const auto& [keys, values, store, first_position] : sequences) {
    if (address_of(keys.data) != rows_from(turn.heads, row).start ||
        keys.columns != turn.heads.stride || store.head_width != turn.head_width ||
        touches(rotations[0], keys) || touches(rotations[0], values) ||
        touches(rotations[1], values))
      return false;
    row += keys.rows;
  }
  return row == rotations[1].rows;
}

}  // namespace

template <class Job>
Address Attender::upload(const std::vector<Job>& jobs) {
  if (jobs.size() == 1) return 0;
  const Tensor table = jobs_.take(DType::f32, std::ssize(jobs), sizeof(Job) / sizeof(float));
  stream_.upload(jobs.data(), address_of(table.data), jobs.size() * sizeof(Job));
  return address_of(table.data);
}

void Attender::append_all(std::span<const Appendage> sequences) {
  if (sequences.empty()) return;
  std::vector<Rotation> rotations;
  if (are_of_queries_and_keys(stream_.waiting_rotations(), sequences))
    rotations.swap(stream_.waiting_rotations());
  std::vector<AppendJob> jobs;
  int64_t row = 0;
  int64_t blocks = 0;
  for (const auto& [keys, values, store, first_position] : sequences) {
    AppendJob job{.cache = cache_of(store),
                  .keys = rows_of(keys),
                  .values = rows_of(values),
                  .first_position = to_int(first_position),
                  .tokens = to_int(keys.rows)};
    if (!rotations.empty()) {
      job.query_turn = turn_from(rotations[0].job, row);
      job.key_turn = turn_from(rotations[1].job, row);
    }
    const int64_t pairs = int64_t{job.query_turn.head_count} * job.query_turn.pairs;
    blocks = std::max(blocks, blocks_for(keys.rows, keys.columns + pairs));
    row += keys.rows;
    jobs.push_back(job);
  }
  stream_.launch(Kernel::append_to_cache, blocks * std::ssize(jobs),
                 AppendBatch{jobs[0], upload(jobs), to_int(blocks)});
}

Kernel Attender::kernel_for(const KvStore& cache) const {
  const int64_t width = cache.head_width;
  if (math_ == Math::exact || !stream_.device().has_native_kernels() || cache.dtype == DType::f32 ||
      width % 8 != 0 || width > 256)
    return Kernel::attend_tiles;
  const bool is_f16 = cache.dtype == DType::f16;
  if (width <= 64) return is_f16 ? Kernel::attend_f16_64 : Kernel::attend_bf16_64;
  if (width <= 128) return is_f16 ? Kernel::attend_f16_128 : Kernel::attend_bf16_128;
  return is_f16 ? Kernel::attend_f16_256 : Kernel::attend_bf16_256;
}

void Attender::attend_all(std::span<const Attention> sequences) {
  std::vector<Attention> together;
  for (const Attention& sequence : sequences) {
    const KvStore& like = sequences[0].cache;
    if (sequence.queries.rows > kMostTokensTogether || sequence.cache.dtype != like.dtype ||
        sequence.cache.head_width != like.head_width) {
      launch_attention({&sequence, 1});
    } else if (sequence.queries.rows > 0) {
      together.push_back(sequence);
    }
  }
  if (!together.empty()) launch_attention(together);
}

void Attender::launch_attention(std::span<const Attention> sequences) {
  const Kernel kernel = kernel_for(sequences[0].cache);
  const int64_t tile_queries = kernel == Kernel::attend_tiles ? kTileQueries : kMmaQueries;
  std::vector<AttentionJob> jobs;
  int64_t blocks = 0;
  int64_t joined_rows = 0;
  int64_t partial_floats = 0;
  int64_t multiply_adds = 0;
  for (const Attention& sequence : sequences) {
    AttentionJob& job = jobs.emplace_back(attention_job(sequence));
    const int64_t rows = sequence.queries.rows * sequence.heads();
    const int64_t tiles = job.cache.heads * divide_up(rows / job.cache.heads, tile_queries);
    const int64_t keys = keys_seen(sequence);
    const int64_t most =
        std::clamp<int64_t>(kWantedBlocks / (tiles * std::ssize(sequences)), 1, kMostSplits);
    job.split_keys = to_int(round_up(divide_up(keys, most), kBlockThreads));
    job.splits = to_int(divide_up(keys, job.split_keys));
    job.partials = partial_floats * sizeof(float);
    if (job.splits > 1) {
      partial_floats += rows * job.splits * (job.cache.head_width + 2);
      joined_rows = std::max(joined_rows, rows);
    }
    blocks = std::max(blocks, tiles * job.splits);
    multiply_adds = std::max(multiply_adds, 2 * sequence.queries.size() * keys);
  }
  // Room is taken in steps, or it would grow with every split.
  const Tensor partials = partials_.take(DType::f32, 1, round_up(partial_floats, 1 << 16));
  for (AttentionJob& job : jobs) job.partials += address_of(partials.data);

  const int64_t count = std::ssize(jobs);
  const Address all = upload(jobs);
  stream_.launch(kernel, blocks * count, AttentionBatch{jobs[0], all, to_int(blocks)},
                 sequences[0].cache.dtype, multiply_adds * count);
  stream_.launch(Kernel::join_splits, joined_rows * count,
                 AttentionBatch{jobs[0], all, to_int(joined_rows)}, DType::f32, partial_floats);
}

void Attender::score_keys(const Attention& attention, const Tensor& scores) {
  stream_.launch(Kernel::score_keys, blocks_for(scores.rows, scores.columns),
                 attention_job(attention, scores), DType::f32,
                 scores.size() * attention.cache.head_width);
}

void Attender::mix_values(const Attention& attention, const Tensor& pattern) {
  stream_.launch(Kernel::mix_values, blocks_for(attention.output.rows, attention.output.columns),
                 attention_job(attention, pattern), DType::f32,
                 attention.output.size() * attention.keys());
}

}  // namespace bitlens::gpu
