#include "backends/gpu/gpu_backend.h"

#include <cstring>
#include <utility>

#include "backends/gpu/projector.h"
#include "base/error.h"
#include "base/log.h"

namespace bitlens::gpu {
namespace {

static_assert(kBf16 == static_cast<int>(DType::bf16) && kF16 == static_cast<int>(DType::f16) &&
              kGeluErf == static_cast<int>(Nonlinearity::gelu_erf) &&
              kReluSquared == static_cast<int>(Nonlinearity::relu_squared) &&
              kClampedSiluLimit == kGateLimit);

Cache cache_of(const KvStore& store) {
  return {address_of(store.data),
          static_cast<int>(store.dtype),
          to_int(round_up(store.capacity, kPageSlots)),
          to_int(store.heads),
          to_int(store.head_width),
          to_int(store.latent_width)};
}

AttentionJob job_of(const Attention& attention, const Tensor& scores = {}) {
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

NormJob job_of(const Tensor& input, const Norm& norm, const Tensor* divisors,
               const Tensor& output) {
  return {rows_of(input),
          rows_of(output),
          address_of(norm.gain),
          address_of(norm.bias),
          divisors != nullptr ? address_of(divisors->data) : 0,
          to_int(input.columns),
          norm.centre ? 1 : 0,
          norm.divides ? 1 : 0,
          norm.epsilon};
}

class GpuBackend final : public Backend {
 public:
  GpuBackend(std::unique_ptr<Device> device, int threads, Math math)
      : stream_(std::move(device)), pool_(threads), projector_(stream_, pool_, math) {}

  std::string name() const override { return stream_.device().name(); }
  ThreadPool& host_threads() override { return pool_; }

  Memory allocate(size_t bytes) override { return stream_.allocate_zeros(bytes); }
  std::optional<uint64_t> memory_bytes() const override { return stream_.device().memory_bytes(); }
  void synchronize() override { stream_.synchronize(); }

  uint64_t bytes_to_load(const StoredMatrix& stored) const override {
    return stored.bytes() > stream_.device().largest_buffer() ? 0 : stored.bytes();
  }

  std::unique_ptr<Matrix> load(const StoredMatrixPtr& stored) override {
    if (stored->layout().kind == Layout::Kind::opaque && !std::exchange(has_opaque_, true)) {
      log(LogLevel::warning,
          "some {} matrices fit no layout of {}; the host decodes one each time it is used, which "
          "is slow",
          stored->encoding(), name());
    }
    return std::make_unique<ResidentMatrix>(stored, stream_, pool_);
  }

  void write(const float* values, const Tensor& tensor) override {
    for_staged_parts(
        tensor, [&](int64_t first, int64_t count, const Rows& part, const Stream::Staged& staged) {
          std::memcpy(staged.host, values + first, count * sizeof(float));
          stream_.convert({staged.address, kF32}, part, 1, count);
        });
  }

  void read(const Tensor& tensor, float* values) override {
    for_staged_parts(
        tensor, [&](int64_t first, int64_t count, const Rows& part, const Stream::Staged& staged) {
          stream_.convert(part, {staged.address, kF32}, 1, count);
          stream_.synchronize();
          std::memcpy(values + first, staged.host, count * sizeof(float));
        });
  }

  void copy(const Tensor& from, const Tensor& to) override {
    if (from.dtype == DType::f32 && to.dtype == DType::f32) {
      stream_.move(address_of(from.data), address_of(to.data), from.size() * sizeof(float));
    } else {
      stream_.convert(rows_of(from), rows_of(to), from.rows, from.columns);
    }
  }

  void copy_columns(const Tensor& from, int64_t first, const Tensor& to) override {
    Rows part = rows_of(from);
    part.start = address_of(from.at(0, first));
    stream_.convert(part, rows_of(to), to.rows, to.columns);
  }

  void insert_columns(const Tensor& from, const Tensor& to, int64_t first) override {
    Rows part = rows_of(to);
    part.start = address_of(to.at(0, first));
    stream_.convert(rows_of(from), part, from.rows, from.columns);
  }

  void repeat_rows(const Tensor& from, const Tensor& to) override {
    for_elements(Kernel::convert_elements, to,
                 {.from = rows_of(from), .repeats = to_int(to.rows / from.rows)});
  }

  void scale(const Tensor& values, float factor, float cap) override {
    for_elements(Kernel::scale_elements, values, {.factor = factor, .cap = cap});
  }

  void add(const Tensor& addend, const Tensor& sum) override {
    for_elements(Kernel::convert_elements, sum,
                 {.from = rows_of(addend), .repeats = 1, .accumulates = 1});
  }

  void activate(Nonlinearity f, const Tensor& gate, const Tensor* up) override {
    for_elements(
        Kernel::activate_elements, gate,
        {.from = up != nullptr ? rows_of(*up) : Rows{}, .nonlinearity = static_cast<int>(f)});
  }

  void embed(const Matrix& table, std::span<const Token> ids, const Tensor& output) override {
    const StoredMatrix* stored = resident(table).on_host();
    if (stored == nullptr) return projector_.embed(table, ids, output);
    std::vector<float> rows(output.size());
    pool_.run(std::ssize(ids), [&](int64_t row, int /*thread*/) {
      stored->decode_row(ids[row], &rows[row * output.columns]);
    });
    write(rows.data(), output);
  }

  void multiply(const Tensor& input, const Plane& plane, bool needs_fine_input) override {
    project({.input = input,
             .planes = {&plane, 1},
             .dtype = plane.output.dtype,
             .needs_fine_input = needs_fine_input});
  }

  void project(const Projection& projection) override {
    if (projection.input.rows == 0) return;
    std::vector<Plane> planes(projection.planes.begin(), projection.planes.end());
    const Tensor gate = planes[0].output;
    const bool is_gated = projection.finish == Finish::activate && planes.size() > 1;
    if (is_gated) planes[1].output = up_.take(projection.dtype, gate.rows, gate.columns);
    projector_.project(normalized(projection.input, projection.norm, projection.dtype), planes,
                       projection);
    if (projection.finish == Finish::activate)
      activate(projection.nonlinearity, gate, is_gated ? &planes[1].output : nullptr);
  }

  void project_transposed(const Tensor& input, const Matrix& matrix,
                          const Tensor& output) override {
    projector_.project_transposed(input, matrix, output);
  }

  void project_each_head(const Tensor& input, const Matrix& matrix, const Tensor& output) override {
    projector_.project_each_head(input, matrix, output);
  }

  void score_experts(const Routing& routing) override {
    if (routing.gating == Gating::softmax) return softmax_rows(routing.logits, routing.scores);
    copy(routing.logits, routing.scores);
    for_elements(Kernel::activate_elements, routing.scores, {.nonlinearity = kSigmoid});
  }

  void choose_experts(const Routing& routing) override {
    if (!routing.is_plain()) return Backend::choose_experts(routing);
    const RoutingJob job{address_of(routing.logits.data),   address_of(routing.scores.data),
                         address_of(routing.expert_scales), address_of(routing.chosen.data),
                         address_of(routing.weights.data),  to_int(routing.logits.rows),
                         to_int(routing.logits.columns),    to_int(routing.chosen.columns),
                         routing.renormalizes ? 1 : 0};
    stream_.launch(Kernel::rank_experts, blocks_for(job.tokens, job.experts), job);
    stream_.launch(Kernel::weigh_experts, blocks_for(1, job.tokens), job);
  }

  void project_experts_up(const Mixture& mixture, const Tensor* up) override {
    if (mixture.experts.front().up_bias != nullptr) return Backend::project_experts_up(mixture, up);
    const MixtureJob job = assign_slots(mixture);
    const Tensor& hidden = mixture.hidden;
    const Tensor input = normalized(mixture.input, mixture.norm, mixture.dtype);
    const Projector::Choices choices{job.chosen, job.slots, job.choices};
    if (mixture.experts.front().gate == nullptr) {
      projector_.project_experts(input, mixture.experts,
                                 {{&Expert::up, up != nullptr ? *up : hidden}}, choices);
      if (up == nullptr) activate(mixture.nonlinearity, hidden, nullptr);
      return;
    }
    const Tensor linear = up != nullptr ? *up : up_.take(hidden.dtype, hidden.rows, hidden.columns);
    projector_.project_experts(input, mixture.experts,
                               {{&Expert::gate, hidden}, {&Expert::up, linear}}, choices);
    if (up == nullptr) activate(mixture.nonlinearity, hidden, &linear);
  }

  void project_experts_down(const Mixture& mixture) override {
    if (mixture.experts.front().down_bias != nullptr) return Backend::project_experts_down(mixture);
    MixtureJob job = assign_slots(mixture);  // A hook may have run another mixture since.
    const Tensor outputs =
        up_.take(mixture.output.dtype, mixture.hidden.rows, mixture.output.columns);
    projector_.project_experts(mixture.hidden, mixture.experts, {{&Expert::down, outputs}},
                               {job.chosen, job.slots});
    job.from = rows_of(outputs);
    stream_.launch(Kernel::sum_experts, blocks_for(job.tokens, job.columns), job);
  }

  void convolve(const Convolution& convolution) override {
    const Tensor& values = convolution.values;
    stream_.launch(
        Kernel::convolve_channels, blocks_for(1, values.columns),
        ConvolveJob{rows_of(values), address_of(convolution.kernel), address_of(convolution.bias),
                    address_of(convolution.history), to_int(values.rows), to_int(values.columns),
                    to_int(convolution.taps), static_cast<int>(convolution.nonlinearity)});
  }

  void scan(const Scan& scan) override {
    stream_.launch(Kernel::scan_channels, blocks_for(1, scan.values.columns),
                   ScanJob{rows_of(scan.values), rows_of(scan.steps), rows_of(scan.gate),
                           rows_of(scan.b), rows_of(scan.c), address_of(scan.decay),
                           address_of(scan.skip), address_of(scan.state), to_int(scan.values.rows),
                           to_int(scan.values.columns), to_int(scan.b.columns)});
  }

  void measure_norm(const Tensor& input, const Norm& norm, const Tensor& divisors) override {
    stream_.launch(Kernel::normalize_rows, input.rows, job_of(input, norm, &divisors, {}));
  }

  void normalize(const Tensor& input, const Norm& norm, const Tensor* divisors,
                 const Tensor& output) override {
    stream_.launch(Kernel::normalize_rows, input.rows, job_of(input, norm, divisors, output));
  }

  void rotate(const Tensor& heads, int64_t head_width, const Tensor& table,
              Pairing pairing) override {
    const RotateJob job{rows_of(heads),
                        rows_of(table),
                        to_int(table.columns / 2),
                        to_int(heads.columns / head_width),
                        to_int(head_width),
                        pairing == Pairing::adjacent ? 1 : 0};
    stream_.launch(Kernel::rotate_pairs, blocks_for(heads.rows, job.head_count * job.pairs), job);
  }

  size_t cache_bytes(const KvStore& store) const override {
    if (store.is_quantized) fail("a GPU takes a KV cache of f32, bf16 or f16, and not q8_0");
    const bool is_latent = store.latent_width > 0;
    if (!is_latent && store.head_width > kWidestHead)
      fail("a GPU takes heads of up to {} elements, and this model's have {}", kWidestHead,
           store.head_width);
    return (is_latent ? 1 : 2) * round_up(store.capacity, kPageSlots) * store.heads *
           store.head_width * size_of(store.dtype);
  }

  void append(const Tensor& keys, const Tensor& values, const KvStore& store,
              int64_t first_position) override {
    stream_.launch(
        Kernel::append_to_cache, blocks_for(keys.rows, keys.columns),
        AppendJob{cache_of(store), rows_of(keys), rows_of(values), to_int(first_position)});
  }

  void attend(const Attention& attention) override {
    if (attention.cache.latent_width > 0) return Backend::attend(attention);
    const int64_t kv_heads = attention.cache.heads;
    const int64_t queries = attention.queries.rows * attention.heads() / kv_heads;
    stream_.launch(Kernel::attend_tiles, kv_heads * divide_up(queries, kTileQueries),
                   job_of(attention), attention.cache.dtype,
                   2 * attention.queries.size() * attention.keys());
  }

  void score_keys(const Attention& attention, const Tensor& scores) override {
    stream_.launch(Kernel::score_keys, blocks_for(scores.rows, scores.columns),
                   job_of(attention, scores));
  }

  void softmax(const Attention& attention, const Tensor& scores) override {
    softmax_rows(scores, scores, attention.sinks, attention.queries.rows);
  }

  void mix_values(const Attention& attention, const Tensor& pattern) override {
    stream_.launch(Kernel::mix_values, blocks_for(attention.output.rows, attention.output.columns),
                   job_of(attention, pattern));
  }

 private:
  /// Calls `work(first, count, part, staged)` for runs of elements that fit the staging buffer.
  template <class Work>
  void for_staged_parts(const Tensor& tensor, const Work& work) {
    constexpr int64_t kMost = Stream::kStagingBytes / sizeof(float);
    for (int64_t first = 0; first < tensor.size(); first += kMost) {
      const int64_t count = std::min(kMost, tensor.size() - first);
      const Rows part{address_of(tensor.at(0, first)), static_cast<int>(tensor.dtype)};
      work(first, count, part, stream_.stage(count * sizeof(float)));
    }
  }

  void for_elements(Kernel kernel, const Tensor& to, ElementJob job) {
    job.to = rows_of(to);
    job.columns = to_int(to.columns);
    stream_.launch(kernel, blocks_for(to.rows, to.columns), job);
  }

  void softmax_rows(const Tensor& from, const Tensor& to, const float* sinks = nullptr,
                    int64_t rows_per_sink = 1) {
    stream_.launch(Kernel::softmax_rows, from.rows,
                   ElementJob{.from = rows_of(from),
                              .to = rows_of(to),
                              .columns = to_int(from.columns),
                              .repeats = to_int(rows_per_sink),
                              .bias = address_of(sinks)});
  }

  Tensor normalized(const Tensor& input, const Norm* norm, DType dtype) {
    if (norm == nullptr) return input;
    const Tensor output = normalized_.take(dtype, input.rows, input.columns);
    normalize(input, *norm, nullptr, output);
    return output;
  }

  MixtureJob assign_slots(const Mixture& mixture) {
    const Tensor& chosen = mixture.chosen;
    const MixtureJob job{.chosen = address_of(chosen.data),
                         .weights = address_of(mixture.weights.data),
                         .slots = address_of(slots_.take(DType::f32, 1, chosen.size()).data),
                         .to = rows_of(mixture.output),
                         .tokens = to_int(chosen.rows),
                         .choices = to_int(chosen.columns),
                         .columns = to_int(mixture.output.columns)};
    stream_.launch(Kernel::assign_slots, chosen.size(), job);
    return job;
  }

  Stream stream_;
  ThreadPool pool_;
  Projector projector_;
  Temporary normalized_{stream_};
  Temporary up_{stream_};
  Temporary slots_{stream_};
  bool has_opaque_ = false;
};

}  // namespace

std::unique_ptr<Backend> make_backend(std::unique_ptr<Device> device, int threads, Math math) {
  return std::make_unique<GpuBackend>(std::move(device), threads, math);
}

}  // namespace bitlens::gpu
