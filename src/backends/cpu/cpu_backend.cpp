#include "backends/cpu/cpu_backend.h"

#include "backends/cpu/attender.h"
#include "backends/cpu/expert_mixer.h"
#include "backends/cpu/head_products.h"
#include "backends/cpu/kv_pages.h"
#include "backends/cpu/low_rank.h"
#include "backends/cpu/packed_matrix.h"
#include "backends/cpu/projector.h"
#include "backends/cpu/transposed_product.h"

namespace bitlens::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Kernels& kernels, int threads, Math math)
      : kernels_(kernels),
        workers_{kernels, ThreadPool(threads)},
        projector_(workers_, math),
        transposed_(workers_),
        attender_(workers_),
        mixer_(workers_, projector_) {}

  std::string name() const override { return std::string("cpu (") + kernels_.name + ")"; }
  ThreadPool& host_threads() override { return workers_.pool; }

  Memory allocate(size_t bytes) override { return allocate_pages(bytes); }
  std::optional<uint64_t> memory_bytes() const override { return std::nullopt; }
  void synchronize() override {}

  uint64_t bytes_to_load(const StoredMatrix& stored) const override {
    const PanelFormat format(stored.layout(), stored.columns());
    if (format.layout.kind == Layout::Kind::opaque) return stored.bytes();
    return divide_up(stored.rows(), kPanelRows) * format.panel_bytes;
  }

  std::unique_ptr<Matrix> load(const StoredMatrixPtr& stored) override {
    return std::make_unique<PackedMatrix>(stored, weights_, workers_.pool);
  }

  void write(const float* values, const Tensor& tensor) override {
    for_rows(tensor, [&](int64_t row) {
      kernels_.copy(row_of(values + row * tensor.columns, tensor.columns), row_of(tensor, row));
    });
  }

  void read(const Tensor& tensor, float* values) override {
    copy(tensor, {reinterpret_cast<std::byte*>(values), DType::f32, tensor.rows, tensor.columns});
  }

  void copy(const Tensor& from, const Tensor& to) override {
    for_rows(from, [&](int64_t row) { kernels_.copy(row_of(from, row), row_of(to, row)); });
  }

  void copy_columns(const Tensor& from, int64_t first, const Tensor& to) override {
    for_rows(to, [&](int64_t row) {
      kernels_.copy({from.at(row, first), from.dtype, to.columns}, row_of(to, row));
    });
  }

  void insert_columns(const Tensor& from, const Tensor& to, int64_t first) override {
    for_rows(from, [&](int64_t row) {
      kernels_.copy(row_of(from, row), {to.at(row, first), to.dtype, from.columns});
    });
  }

  void repeat_rows(const Tensor& from, const Tensor& to) override {
    for_rows(to, [&](int64_t row) {
      kernels_.copy(row_of(from, row / (to.rows / from.rows)), row_of(to, row));
    });
  }

  void scale(const Tensor& values, float factor, float cap) override {
    for_rows(values, [&](int64_t row) { kernels_.scale(row_of(values, row), factor, cap); });
  }

  void scale_rows(const Tensor& values, const Tensor& factors) override {
    for_rows(values, [&](int64_t row) {
      kernels_.scale(row_of(values, row), *floats_at(factors, row), 0);
    });
  }

  void add(const Tensor& addend, const Tensor& sum) override {
    for_rows(sum, [&](int64_t row) { kernels_.add(row_of(addend, row), 1, row_of(sum, row)); });
  }

  void embed(const Matrix& table, std::span<const Token> ids, const Tensor& output) override {
    for_rows(output, [&](int64_t row) {
      std::vector<float> values(table.columns());
      static_cast<const PackedMatrix&>(table).decode_row(ids[row], values.data());
      kernels_.copy(row_of(values.data(), table.columns()), row_of(output, row));
    });
  }

  void multiply(const Tensor& input, const Plane& plane, bool needs_fine_input) override {
    project({.input = input,
             .planes = {&plane, 1},
             .dtype = plane.output.dtype,
             .needs_fine_input = needs_fine_input});
  }

  void project(const Projection& projection) override { projector_.run(projection); }

  void project_transposed(const Tensor& input, const Matrix& matrix,
                          const Tensor& output) override {
    transposed_.run(input, static_cast<const PackedMatrix&>(matrix), output);
  }

  void project_each_head(const Tensor& input, const Matrix& matrix, const Tensor& output) override {
    multiply_each_head(input, static_cast<const PackedMatrix&>(matrix), output, workers_);
  }

  std::unique_ptr<Matrix> load_low_rank(const LowRankFactors& factors) override {
    return std::make_unique<LowRankMatrix>(factors);
  }

  void add_low_rank(const Tensor& input, const Matrix& factors, const Tensor& output) override {
    static_cast<const LowRankMatrix&>(factors).add_product(input, output, workers_);
  }

  void score_experts(const Routing& routing) override { mixer_.score(routing); }
  void choose_experts(const Routing& routing) override { mixer_.choose(routing); }

  void project_experts_up(const Mixture& mixture, const Tensor* up) override {
    mixer_.project_up(mixture, up);
  }

  void project_experts_down(const Mixture& mixture) override { mixer_.project_down(mixture); }

  void convolve(const Convolution& convolution) override {
    for_channels(convolution.values,
                 [&](int64_t first, int64_t end) { kernels_.convolve(convolution, first, end); });
  }

  void scan(const Scan& scan) override {
    for_channels(scan.values, [&](int64_t first, int64_t end) { kernels_.scan(scan, first, end); });
  }

  void linear_attention(const LinearAttention& job) override {
    workers_.pool.run(job.decay.columns,
                      [&](int64_t head, int) { kernels_.linear_attention(job, head); });
  }

  void measure_norm(const Tensor& input, const Norm& norm, const Tensor& divisors) override {
    for_rows(input, [&](int64_t row) {
      *floats_at(divisors, row) = kernels_.measure_norm(row_of(input, row), norm).divisor;
    });
  }

  void normalize(const Tensor& input, const Norm& norm, const Tensor* divisors,
                 const Tensor& output) override {
    for_rows(input, [&](int64_t row) {
      NormStatistics statistics = kernels_.measure_norm(row_of(input, row), norm);
      if (divisors != nullptr) statistics.divisor = *floats_at(*divisors, row);
      kernels_.normalize(row_of(input, row), norm, statistics, DType::f32, row_of(output, row));
    });
  }

  void activate(Nonlinearity f, const Tensor& gate, const Tensor* up) override {
    for_rows(gate, [&](int64_t row) {
      kernels_.activate(f, row_of(gate, row), up != nullptr ? row_of(*up, row) : Row{});
    });
  }

  void rotate(const Tensor& heads, int64_t head_width, const Tensor& table,
              Pairing pairing) override {
    for_rows(heads, [&](int64_t row) {
      kernels_.rotate(row_of(heads, row), head_width, floats_at(table, row), table.columns / 2,
                      pairing);
    });
  }

  size_t cache_bytes(const KvStore& store) const override { return KvPages(store).bytes(); }

  void append(const Tensor& keys, const Tensor& values, const KvStore& store,
              int64_t first_position) override {
    KvPages(store).append(keys, values, first_position, workers_);
  }

  void attend(const Attention& attention) override { attender_.attend(attention); }

  void score_keys(const Attention& attention, const Tensor& scores) override {
    attender_.score_keys(attention, scores);
  }

  void softmax(const Attention& attention, const Tensor& scores) override {
    attender_.softmax(attention, scores);
  }

  void mix_values(const Attention& attention, const Tensor& pattern) override {
    attender_.mix_values(attention, pattern);
  }

 private:
  template <class Work>
  void for_rows(const Tensor& tensor, const Work& work) {
    workers_.for_each_row(tensor.rows, tensor.columns, [&](int64_t row, int) { work(row); });
  }

  template <class Work>
  void for_channels(const Tensor& tensor, const Work& work) {
    constexpr int64_t kChannelsPerTask = 128;
    workers_.pool.run(divide_up(tensor.columns, kChannelsPerTask), [&](int64_t task, int) {
      work(task * kChannelsPerTask, std::min(tensor.columns, (task + 1) * kChannelsPerTask));
    });
  }

  const Kernels& kernels_;
  Workers workers_;
  Arena weights_;
  Projector projector_;
  TransposedProjector transposed_;
  Attender attender_;
  ExpertMixer mixer_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Kernels& kernels, int threads, Math math) {
  return std::make_unique<CpuBackend>(kernels, threads, math);
}

}  // namespace bitlens::cpu
