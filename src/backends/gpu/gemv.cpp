#include "backends/gpu/gemv.h"

#include <climits>

#include "backends/shape_checks.h"

namespace bitlens::gpu {
namespace {

int64_t padded_chunks(const Tensor& input) {
  return round_up(input.columns / kChunkColumns, kGroupThreads);
}

/// What the kernels must be able to do for some matrices.
class Needs {
 public:
  explicit Needs(const Tensor& input)
      : chunks_(padded_chunks(input)),
        is_possible_(input.columns % kChunkColumns == 0 && address_of(input.data) % 16 == 0) {}

  void add(const Matrix& matrix) {
    const MatrixHeader& fields = resident(matrix).fields();
    is_possible_ &= resident(matrix).header() != 0 && fields.column_order == 0;
    has_floats_ |= !takes_integers(fields);
    const Kernel own = kernel_of(fields);
    kernel_ = matrices_++ == 0 || kernel_ == own ? own : Kernel::gemv_any;
  }

  bool is_possible() const { return is_possible_; }

  /// Whether one token's input fits a block's shared memory.
  bool fits_a_block() const {
    return chunks_ * (has_floats_ ? kFloatQuads : kIntegerQuads) <= kSharedQuads;
  }

  Kernel one_token_kernel() const { return kernel_; }

 private:
  static Kernel kernel_of(const MatrixHeader& fields) {
    if (fields.form < 0 || fields.form >= kFirst6BitForm) return Kernel::gemv_any;
    return fields.form < kFirst8BitForm ? Kernel::gemv_4_bits : Kernel::gemv_8_bits;
  }

  int64_t chunks_;
  bool is_possible_;
  bool has_floats_ = false;
  int64_t matrices_ = 0;
  Kernel kernel_ = Kernel::gemv_any;
};

/// Returns the blocks of one token. `matrices` has each plane's header, or table of headers.
int64_t fill_job(GemvJob& job, const Projection& projection, std::span<const Address> matrices) {
  const Tensor rounded{nullptr, projection.dtype};
  job.input = norm_job(projection.input, projection.norm != nullptr ? *projection.norm : Norm(),
                       nullptr, rounded);
  job.normalizes = projection.norm != nullptr ? 1 : 0;
  job.accumulates = projection.finish == Finish::accumulate ? 1 : 0;
  job.activates = projection.finish == Finish::activate ? 1 : 0;
  job.is_gated = matrices.size() > 1 ? job.activates : 0;
  job.nonlinearity = static_cast<int>(projection.nonlinearity);
  int64_t blocks = 0;
  size_t index = 0;
  for (GemvPlane& plane : job.planes) {
    plane.first_block = INT_MAX;
    if (index == matrices.size()) continue;
    const Plane& given = projection.planes[index];
    plane.matrix = matrices[index];
    plane.bias = address_of(given.bias);
    if (index++ > 0 && job.is_gated != 0) continue;
    plane.to = rows_of(given.output);
    plane.rows = to_int(given.output.columns);
    plane.first_block = to_int(blocks);
    blocks += divide_up(plane.rows, kGemvRows);
  }
  return blocks;
}

/// One block could then overwrite the input while another still reads it.
bool writes_its_input(const Projection& projection) {
  return std::ranges::any_of(projection.planes, [&](const Plane& plane) {
    return overlap(plane.output, projection.input);
  });
}

}  // namespace

NormJob norm_job(const Tensor& input, const Norm& norm, const Tensor* divisors,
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

bool Gemv::project(const Projection& projection) {
  const Tensor& input = projection.input;
  if (!is_on_ || projection.is_exact || projection.heads > 1 || input.rows > kMostGemvTokens ||
      projection.planes.size() > 3)
    return false;
  Needs needs(input);
  std::vector<Address> matrices;
  for (const Plane& plane : projection.planes) {
    const bool is_gating = projection.finish == Finish::activate;
    check_head_shape(input, *plane.weights, is_gating ? projection.planes[0].output : plane.output,
                     1);
    needs.add(*plane.weights);
    matrices.push_back(resident(*plane.weights).header());
  }
  if (!needs.is_possible()) return false;

  GemvJob job{.tokens = to_int(input.rows)};
  const int64_t blocks = fill_job(job, projection, matrices);
  if (input.rows == 1 && needs.fits_a_block() && !writes_its_input(projection)) {
    stream_.launch(needs.one_token_kernel(), blocks, job);
    return true;
  }
  const int64_t words = padded_chunks(input) * (kIntegerQuads + kFloatQuads) * 4;
  job.prepared =
      address_of(prepared_.take(DType::f32, round_up(input.rows, kGemvTokens), words).data);
  stream_.launch(Kernel::prepare_tokens, input.rows, job);
  stream_.launch(Kernel::gemv_tokens, blocks * divide_up(input.rows, kGemvTokens), job);
  return true;
}

bool Gemv::project_experts(const Projection& projection, std::span<const Expert> experts,
                           std::span<const Matrix * Expert::*const> roles,
                           const Projector::Choices& choices) {
  if (!is_on_) return false;
  Needs needs(projection.input);
  std::vector<Address> tables;
  for (const auto role : roles) {
    for (const Expert& expert : experts) needs.add(*(expert.*role));
    tables.push_back(projector_.table_of(experts, role));
  }
  if (!needs.is_possible() || !needs.fits_a_block()) return false;
  GemvJob job{.chosen = choices.chosen,
              .slots = choices.slots,
              .choices = to_int(choices.per_input_row),
              .tokens = to_int(projection.planes[0].output.rows)};
  const int64_t blocks = fill_job(job, projection, tables);
  stream_.launch(needs.one_token_kernel(), blocks * job.tokens, job);
  return true;
}

}  // namespace bitlens::gpu
