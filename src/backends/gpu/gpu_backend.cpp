#include "backends/gpu/gpu_backend.h"

#include <cstring>
#include <utility>

#include "backends/gpu/attender.h"
#include "backends/gpu/gemv.h"
#include "backends/tensors.h"
#include "base/error.h"
#include "base/log.h"

namespace bitlens::gpu {
namespace {

static_assert(kBf16 == static_cast<int>(DType::bf16) && kF16 == static_cast<int>(DType::f16) &&
              kGeluErf == static_cast<int>(Nonlinearity::gelu_erf) &&
              kReluSquared == static_cast<int>(Nonlinearity::relu_squared) &&
              kClampedSiluLimit == kGateLimit);

/// Above so many tokens, each expert's rows are multiplied together.
constexpr int64_t kMostUngroupedTokens = 16;

class GpuBackend final : public Backend {
 public:
  GpuBackend(std::unique_ptr<Device> device, int threads, Math math)
      : stream_(std::move(device)),
        pool_(threads),
        projector_(stream_, pool_, math),
        gemv_(stream_, projector_, math),
        attender_(stream_, math) {}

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
    if (projection.input.rows == 0 || gemv_.project(projection)) return;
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
    const bool is_gated = mixture.experts.front().gate != nullptr;
    const Matrix* Expert::*const roles[] = {&Expert::gate, &Expert::up};
    const Plane planes[] = {{.output = mixture.hidden},
                            {.output = up != nullptr ? *up : mixture.hidden}};
    const size_t count = is_gated ? 2 : 1;
    project_experts(mixture, assign_slots(mixture),
                    {mixture.input, mixture.norm, std::span(planes).last(count), mixture.dtype,
                     up != nullptr ? Finish::store : Finish::activate, mixture.nonlinearity},
                    std::span(roles).last(count));
  }

  void project_experts_down(const Mixture& mixture) override {
    MixtureJob job = assign_slots(mixture);  // A hook may have run another mixture since.
    const Plane plane{.output = slot_rows_.take(mixture.output.dtype, mixture.hidden.rows,
                                                mixture.output.columns)};
    const Matrix* Expert::*const role = &Expert::down;
    project_experts(mixture, job,
                    {.input = mixture.hidden, .planes = {&plane, 1}, .dtype = mixture.dtype},
                    {&role, 1});
    job.from = rows_of(plane.output);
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
                           to_int(scan.values.columns), to_int(scan.b.columns)},
                   DType::f32, 4 * scan.values.size() * scan.b.columns);
  }

  void linear_attention(const LinearAttention& given) override {
    if (given.key_width > kWidestStateKey) return Backend::linear_attention(given);
    const int64_t heads = given.decay.columns;
    const LinearAttentionJob job{rows_of(given.queries),
                                 rows_of(given.keys),
                                 rows_of(given.values),
                                 rows_of(given.decay),
                                 rows_of(given.strength),
                                 rows_of(given.output),
                                 address_of(given.rates),
                                 address_of(given.decay_bias),
                                 address_of(given.skip),
                                 address_of(given.state),
                                 to_int(given.values.rows),
                                 to_int(heads),
                                 to_int(given.keys.columns / given.key_width),
                                 to_int(given.key_width),
                                 to_int(given.values.columns / heads),
                                 given.is_tiled ? 1 : 0};
    stream_.launch(Kernel::attend_linearly, heads * divide_up(job.value_width, kStateColumns), job,
                   DType::f32, 4 * given.values.size() * given.key_width);
  }

  void measure_norm(const Tensor& input, const Norm& norm, const Tensor& divisors) override {
    stream_.launch(Kernel::normalize_rows, input.rows, norm_job(input, norm, &divisors, {}));
  }

  void normalize(const Tensor& input, const Norm& norm, const Tensor* divisors,
                 const Tensor& output) override {
    stream_.launch(Kernel::normalize_rows, input.rows, norm_job(input, norm, divisors, output));
  }

  void rotate(const Tensor& heads, int64_t head_width, const Tensor& table,
              Pairing pairing) override {
    const RotateJob job{rows_of(heads),
                        rows_of(table),
                        to_int(table.columns / 2),
                        to_int(heads.columns / head_width),
                        to_int(head_width),
                        pairing == Pairing::adjacent ? 1 : 0};
    stream_.waiting_rotations().push_back({job, heads.rows});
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
    const Appendage only{keys, values, store, first_position};
    append_all({&only, 1});
  }

  void append_all(std::span<const Appendage> sequences) override {
    attender_.append_all(sequences);
  }

  void attend(const Attention& attention) override { attend_all({&attention, 1}); }

  void attend_all(std::span<const Attention> sequences) override {
    if (sequences.empty() || sequences[0].cache.latent_width == 0)
      return attender_.attend_all(sequences);
    for (const Attention& sequence : sequences) Backend::attend(sequence);
  }

  void score_keys(const Attention& attention, const Tensor& scores) override {
    attender_.score_keys(attention, scores);
  }

  void softmax(const Attention& attention, const Tensor& scores) override {
    softmax_rows(scores, scores, attention.sinks, attention.queries.rows);
  }

  void mix_values(const Attention& attention, const Tensor& pattern) override {
    attender_.mix_values(attention, pattern);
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
    stream_.launch(Kernel::assign_slots, chosen.size(), job, DType::f32,
                   chosen.size() * chosen.size());
    return job;
  }

  /// `projection`, with each choice's own matrices. Its planes give only their outputs, whose rows
  /// are slots. So are those of the input of `down`; any other input has a row for each token.
  void project_experts(const Mixture& mixture, const MixtureJob& job, Projection projection,
                       std::span<const Matrix * Expert::*const> roles) {
    const bool has_slots = roles[0] == &Expert::down;
    const Projector::Choices choices{job.chosen, job.slots, has_slots ? 0 : job.choices};
    const bool is_grouped =
        job.tokens > kMostUngroupedTokens || mixture.experts.front().bias_of(roles[0]) != nullptr;
    if (!is_grouped && gemv_.project_experts(projection, mixture.experts, roles, choices)) return;
    projection.input =
        normalized(projection.input, std::exchange(projection.norm, nullptr), projection.dtype);
    if (is_grouped) {
      if (!has_slots) projection.input = gather_slots(job, projection.input);
      return project_each_expert(mixture, projection, roles);
    }
    const Tensor& first = projection.planes[0].output;
    const bool activates = projection.finish == Finish::activate;
    std::vector<std::pair<const Matrix * Expert::*, Tensor>> outputs = {{roles[0], first}};
    if (roles.size() > 1)
      outputs.emplace_back(roles[1], activates ? up_.take(first.dtype, first.rows, first.columns)
                                               : projection.planes[1].output);
    projector_.project_experts(projection.input, mixture.experts, outputs, choices);
    if (activates)
      activate(projection.nonlinearity, first, roles.size() > 1 ? &outputs[1].second : nullptr);
  }

  Tensor gather_slots(MixtureJob job, const Tensor& tokens) {
    const Tensor slots = slot_rows_.take(tokens.dtype, tokens.rows * job.choices, tokens.columns);
    job.from = rows_of(tokens);
    job.to = rows_of(slots);
    job.columns = to_int(slots.columns);
    stream_.launch(Kernel::gather_slots, blocks_for(slots.rows, slots.columns), job);
    return slots;
  }

  /// The host waits to learn how many slots each expert has, and runs each one's as a projection.
  void project_each_expert(const Mixture& mixture, const Projection& all,
                           std::span<const Matrix * Expert::*const> roles) {
    std::vector<int64_t> counts(mixture.experts.size());
    for (const float expert : read_to_host(*this, mixture.chosen))
      ++counts.at(static_cast<size_t>(expert));
    int64_t first = 0;
    for (size_t index = 0; index < counts.size(); first += counts[index++]) {
      const Expert& expert = mixture.experts[index];
      std::vector<Plane> planes;
      planes.reserve(roles.size());
      for (size_t role = 0; role < roles.size(); ++role)
        planes.push_back({expert.*roles[role], expert.bias_of(roles[role]),
                          all.planes[role].output.slice(first, counts[index])});
      Projection own = all;
      own.input = all.input.slice(first, counts[index]);
      own.planes = planes;
      project(own);
    }
  }

  Stream stream_;
  ThreadPool pool_;
  Projector projector_;
  Gemv gemv_;
  Attender attender_;
  Temporary normalized_{stream_};
  Temporary up_{stream_};
  Temporary slots_{stream_};
  Temporary slot_rows_{stream_};  ///< The experts' inputs or outputs, in the order of their slots.
  bool has_opaque_ = false;
};

}  // namespace

std::unique_ptr<Backend> make_backend(std::unique_ptr<Device> device, int threads, Math math) {
  return std::make_unique<GpuBackend>(std::move(device), threads, math);
}

}  // namespace bitlens::gpu
