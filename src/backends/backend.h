#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "backends/operations.h"
#include "base/os/memory.h"
#include "base/thread_pool.h"
#include "encodings/stored_matrix.h"

namespace bitlens {

/// A device that runs operations on tensors, in the order of the calls and one call at a time.
///
/// A device must supply the core: memory, and the pure virtual operations. Every other operation
/// has a default made of the core, which is right but slow, and which a device may override.
///
/// Tensors may be of any dtype, and all arithmetic is in f32. On the CPU, a token's bits do not
/// depend on which other tokens share the call.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  // The core: the device and its memory.

  /// The device and its kernels, such as "cpu (avx2)".
  virtual std::string name() const = 0;
  virtual ThreadPool& host_threads() = 0;

  /// Zeroed device memory.
  virtual Memory allocate(size_t bytes) = 0;

  /// The size of a device's own memory, or nothing if it works in the host's.
  virtual std::optional<uint64_t> memory_bytes() const = 0;

  bool works_in_host_memory() const { return !memory_bytes(); }

  /// Waits for the operations so far, which a device may otherwise finish later. read() does too.
  virtual void synchronize() = 0;

  /// About how much memory load() would take for `stored`.
  virtual uint64_t bytes_to_load(const StoredMatrix& stored) const = 0;

  /// Makes `stored` resident, rearranged but with the same codes and scales.
  virtual std::unique_ptr<Matrix> load(const StoredMatrixPtr& stored) = 0;

  /// The memory that `store` needs. Until it wraps, a store is the start of any larger one.
  virtual size_t cache_bytes(const KvStore& store) const = 0;

  /// Fills `tensor` from the host's f32 values, converting.
  virtual void write(const float* values, const Tensor& tensor) = 0;

  /// Copies `tensor` to the host as f32.
  virtual void read(const Tensor& tensor, float* values) = 0;

  // The core: operations.

  /// Copies between tensors of one size, converting.
  virtual void copy(const Tensor& from, const Tensor& to) = 0;

  /// Replaces each x by factor · x, and then by cap · tanh(x / cap) unless `cap` is 0.
  virtual void scale(const Tensor& values, float factor, float cap) = 0;

  /// sum += addend
  virtual void add(const Tensor& addend, const Tensor& sum) = 0;

  /// gate = f(gate), times `up` if it is given.
  virtual void activate(Nonlinearity f, const Tensor& gate, const Tensor* up) = 0;

  /// Row i of `output` becomes the decoded row `ids[i]` of `table`.
  virtual void embed(const Matrix& table, std::span<const Token> ids, const Tensor& output) = 0;

  /// plane.output = input × weightsᵀ + bias. See Projection::needs_fine_input.
  virtual void multiply(const Tensor& input, const Plane& plane, bool needs_fine_input) = 0;

  /// Writes what `norm` divides each row by to `divisors`, f32 `[rows, 1]`.
  virtual void measure_norm(const Tensor& input, const Norm& norm, const Tensor& divisors) = 0;

  /// Normalizes each row, by `divisors` if they are given. `output` may be `input`.
  virtual void normalize(const Tensor& input, const Norm& norm, const Tensor* divisors,
                         const Tensor& output) = 0;

  /// RoPE in place on `[tokens, heads · head_width]`. `table` is f32 `[tokens, 2 · pairs]`:
  /// cosines, then sines. The first 2 · pairs elements of each head turn. A GPU may fuse this into
  /// the next append, so both tensors must live until then.
  virtual void rotate(const Tensor& heads, int64_t head_width, const Tensor& table,
                      Pairing pairing) = 0;

  /// Puts `[tokens, heads · head_width]` keys and values into the cache, which then ends there.
  /// A latent cache takes no values.
  virtual void append(const Tensor& keys, const Tensor& values, const KvStore& store,
                      int64_t first_position) = 0;

  /// Writes f32 `[heads · tokens, keys]` scores: scaled, capped, and masked with −inf.
  virtual void score_keys(const Attention& attention, const Tensor& scores) = 0;

  /// Turns attention scores into a pattern, in place.
  virtual void softmax(const Attention& attention, const Tensor& scores) = 0;

  /// Writes attention's output from its pattern. Keys before the window of the first token are
  /// ignored, as they may have left the cache.
  virtual void mix_values(const Attention& attention, const Tensor& pattern) = 0;

  // Operations with defaults.

  /// Fills `to` with the columns of `from` that start at `first`.
  virtual void copy_columns(const Tensor& from, int64_t first, const Tensor& to);

  /// Copies `from` into the columns of `to` that start at `first`.
  virtual void insert_columns(const Tensor& from, const Tensor& to, int64_t first);

  /// Fills `to` with the rows of `from`, each repeated `to.rows / from.rows` times.
  virtual void repeat_rows(const Tensor& from, const Tensor& to);

  /// Multiplies each row by its own factor, of f32 `[rows, 1]`.
  virtual void scale_rows(const Tensor& values, const Tensor& factors);

  /// Holds each value between `low` and `high`. A NaN stays.
  virtual void clamp(const Tensor& values, float low, float high);

  /// A norm, the products of several matrices, and a gate or residual sum, as one job.
  virtual void project(const Projection& projection);

  /// output = input × `matrix`, for one stored as `[in, out]`. Its groups run across the sums, so
  /// the math is always exact. If `output` is `[tokens · heads, out]`, a head is a run of the
  /// input's columns, and has a sum of its own.
  virtual void project_transposed(const Tensor& input, const Matrix& matrix, const Tensor& output);

  /// Each head's share of a product. `input` is `[tokens, columns]`, and a head is a run of its
  /// columns; `output` is `[tokens · heads, rows]`. The math is always exact.
  virtual void project_each_head(const Tensor& input, const Matrix& matrix, const Tensor& output);

  /// Makes factors resident, for add_low_rank() alone.
  virtual std::unique_ptr<Matrix> load_low_rank(const LowRankFactors& factors);

  /// output += input × downᵀ × upᵀ. The math is always exact.
  virtual void add_low_rank(const Tensor& input, const Matrix& factors, const Tensor& output);

  /// score_keys(), softmax() and mix_values() in one. On the CPU it gives their bits.
  virtual void attend(const Attention& attention);

  /// append() and attend() for several sequences, no two of which share a cache.
  virtual void append_all(std::span<const Appendage> sequences);
  virtual void attend_all(std::span<const Attention> sequences);

  /// Writes `routing.scores`, from its logits.
  virtual void score_experts(const Routing& routing);

  /// Writes `routing.chosen` and `routing.weights`, from its scores.
  virtual void choose_experts(const Routing& routing);

  /// Writes `mixture.hidden`. If `up` is given, the gate's product goes to `hidden` and the other
  /// to `up`, both still to be activated. Without a gate, only `up` is then written.
  virtual void project_experts_up(const Mixture& mixture, const Tensor* up);

  /// Writes `mixture.output`, from `mixture.hidden`.
  virtual void project_experts_down(const Mixture& mixture);

  virtual void convolve(const Convolution& convolution);
  virtual void scan(const Scan& scan);
  virtual void linear_attention(const LinearAttention& job);
};

struct BackendOptions {
  std::string device = "cpu";
  int threads = 0;
  Math math = Math::fast;
};

/// Throws if the device is unknown or absent.
std::unique_ptr<Backend> open_backend(const BackendOptions& options);

}  // namespace bitlens
