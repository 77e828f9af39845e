#include "forward/runtime/split_operations.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"

namespace bitlens {
namespace {

/// Gives each row of `tensor` the mean that it had in `before`. An unchanged row keeps its bits.
void restore_means(Backend& backend, std::span<const float> before, const Tensor& tensor) {
  std::vector<float> after = read_to_host(backend, tensor);
  for (int64_t first = 0; first < tensor.size(); first += tensor.columns) {
    const auto sum_of = [&](std::span<const float> all) {
      const std::span row = all.subspan(first, tensor.columns);
      return std::accumulate(row.begin(), row.end(), 0.0);
    };
    const double shift = (sum_of(after) - sum_of(before)) / static_cast<double>(tensor.columns);
    for (float& value : std::span(after).subspan(first, tensor.columns))
      value -= static_cast<float>(shift);
  }
  backend.write(after.data(), tensor);
}

/// `[tokens, width]`, from `[tokens, heads, width]`.
std::vector<float> sum_over_heads(std::span<const float> shares, int64_t heads, int64_t width) {
  std::vector<float> sums(shares.size() / heads);
  for (int64_t row = 0; row < std::ssize(shares) / width; ++row) {
    float* sum = &sums[row / heads * width];
    std::transform(sum, sum + width, &shares[row * width], sum, std::plus());
  }
  return sums;
}

std::vector<float> output_bias(StepContext& step, const LinearSpec& linear) {
  std::vector<float> bias =
      read_to_host(step.model.backend, step.values.plane(linear, {}).bias, linear.rows);
  if (step.adjustments.centre_writes) {
    const double sum = std::accumulate(bias.begin(), bias.end(), 0.0);
    for (float& value : bias) value -= static_cast<float>(sum / static_cast<double>(bias.size()));
  }
  return bias;
}

}  // namespace

Value normalize_in_parts(StepContext& step, const Value& x, const NormSpec& spec,
                         const NormPoints& points, DType dtype) {
  Backend& backend = step.model.backend;
  ValueStore& values = step.values;
  const Norm& norm = step.model.weights.norm(spec);
  const int64_t tokens = values.read(x).rows;
  const int64_t runs = x.columns() / spec.width;
  const int64_t heads = x.heads > 0 || runs > 1 ? runs : 0;
  const auto rows_of = [&](const Value& value) {
    return values.read(value).with_columns(value.width);
  };
  const Tensor input = values.read(x).with_columns(spec.width);

  // What the fused norm holds in f32 registers is f32 here.
  Value divisors = values.make(DType::f32, tokens, 1, heads);
  backend.measure_norm(input, norm, rows_of(divisors));
  step.port.offer(points.scale, divisors);
  const Tensor final_divisors = rows_of(divisors);
  Value unscaled = values.make(DType::f32, tokens, spec.width, heads);
  backend.normalize(input, {.centre = norm.centre}, &final_divisors, rows_of(unscaled));

  // Folded into the matrices that read it, a LayerNorm would take the mean out of an edit.
  const bool folds = step.adjustments.fold_norms;
  const bool centres_edits =
      folds && norm.centre &&
      (step.port.is_edited(points.normalized) || step.port.is_edited(points.output));
  const std::vector<float> before =
      centres_edits ? read_to_host(backend, rows_of(unscaled)) : std::vector<float>();
  step.port.offer(points.normalized, unscaled);
  if (folds) step.port.offer(points.output, unscaled);
  if (centres_edits) restore_means(backend, before, rows_of(unscaled));

  Value output = values.make(dtype, tokens, x.width, x.heads);
  backend.normalize(rows_of(unscaled), {.gain = norm.gain, .bias = norm.bias, .divides = false},
                    nullptr, values.read(output).with_columns(spec.width));
  if (!folds) step.port.offer(points.output, output);
  return output;
}

void offer_head_shares(StepContext& step, const Value& x, const LinearSpec& linear,
                       const HookPoint& point, Value& merged) {
  Backend& backend = step.model.backend;
  const int64_t width = linear.rows;
  const Tensor input = step.values.read(x);
  Value shares = step.values.make_shareable(DType::f32, input.rows, width, x.heads);
  const Tensor rows = step.values.read(shares).with_columns(width);
  backend.project_each_head(input, step.model.weights.matrix(linear), rows);
  step.values.adapters.add_head_shares(input, linear, rows);
  step.values.centre_write(rows);
  // Hooks see what the residual is given, though the stack applies this factor only later.
  const float factor = step.model.weights.inventory().layers[step.port.layer].traits.residual_scale;
  if (factor != 1) backend.scale(rows, factor, 0);
  if (!step.port.is_edited(point)) return step.port.offer(point, shares);

  const auto sums = [&] {
    const Tensor& all = step.values.read(shares);
    if (!backend.works_in_host_memory())
      return sum_over_heads(read_to_host(backend, all), x.heads, width);
    return sum_over_heads(std::span(floats_of(all), all.size()), x.heads, width);
  };
  const std::vector<float> before = sums();
  step.port.offer(point, shares);
  const std::vector<float> after = sums();

  // Summing by head rounds differently, so a token that was not edited keeps the projection's bits.
  const std::vector<float> bias = output_bias(step, linear);
  const Tensor& tensor = step.values.overwrite(merged);
  std::vector<float> output = read_to_host(backend, tensor);
  for (int64_t first = 0; first < tensor.size(); first += width) {
    const float* sum = &after[first];
    if (std::equal(sum, sum + width, &before[first])) continue;
    std::transform(sum, sum + width, bias.begin(), &output[first],
                   [factor](float share, float offset) { return share / factor + offset; });
  }
  backend.write(output.data(), tensor);
}

std::vector<int64_t> count_choices(Backend& backend, const Mixture& mixture) {
  const size_t experts = mixture.experts.size();
  std::vector<int64_t> counts(experts);
  for (const float expert : read_to_host(backend, mixture.chosen)) {
    if (!(expert >= 0 && expert < static_cast<float>(experts)) || expert != std::floor(expert))
      fail("expected the number of one of {} experts, found {}", experts, expert);
    ++counts[static_cast<size_t>(expert)];
  }
  return counts;
}

void project_experts_up_in_parts(StepContext& step, const Mixture& mixture,
                                 const ExpertPoints& points) {
  Backend& backend = step.model.backend;
  const std::vector<int64_t> counts = count_choices(backend, mixture);
  const auto offer_each = [&](const HookPoint& point, const Tensor& tensor) {
    int64_t first = 0;
    for (int64_t expert = 0; expert < std::ssize(counts); first += counts[expert++]) {
      step.port.offer(point, tensor.slice(first, counts[expert]), {counts[expert], tensor.columns},
                      expert);
    }
  };
  const Tensor& hidden = mixture.hidden;
  const BufferPool::Loan up = step.pool.take(hidden.dtype, hidden.rows, hidden.columns);
  backend.project_experts_up(mixture, &up);
  const bool is_gated = mixture.experts.front().gate != nullptr;
  if (is_gated) offer_each(points.gate, hidden);
  offer_each(points.up, up);
  if (!is_gated) backend.copy(up, hidden);
  backend.activate(mixture.nonlinearity, hidden, is_gated ? &up : nullptr);
  offer_each(points.hidden, hidden);
}

}  // namespace bitlens
