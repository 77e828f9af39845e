#include "model/pass.h"

namespace bitlens {

bool Pass::drop_finished_tokens() {
  if (layer == narrowing_layer) {
    first_position += residual.rows - outputs;
    residual = residual.slice(residual.rows - outputs, outputs);
  }
  return residual.rows > 0;
}

Tensor Pass::activations(Workspace::Buffer buffer, int64_t columns, size_t part) {
  return workspace.take(buffer, dtype, residual.rows, columns, part);
}

Tensor Pass::floats(Workspace::Buffer buffer, int64_t columns, size_t part) {
  return workspace.take(buffer, DType::f32, residual.rows, columns, part);
}

Tensor Pass::like_residual(Workspace::Buffer buffer, size_t part) {
  return workspace.take(buffer, residual.dtype, residual.rows, residual.columns, part);
}

Input Pass::normalize(const Tensor& input, const NormSpec& spec, Point scale, Point normalized) {
  const Norm& norm = weights.norm(spec);
  if (!hooked(scale) && !hooked(normalized)) return {input, &norm};

  // What the fused norm holds in f32 registers is f32 here too, so the bits are the same.
  const Tensor divisors = workspace.take(Workspace::divisors, DType::f32, input.rows, 1);
  backend.measure_norm(input, norm, divisors);
  offer(scale, divisors);
  const Tensor unscaled =
      workspace.take(Workspace::unscaled, DType::f32, input.rows, input.columns);
  backend.normalize(input, {.centre = norm.centre}, &divisors, unscaled);
  offer(normalized, unscaled);

  backend.write(std::vector<float>(input.rows, 1.0F).data(), divisors);
  const Tensor output = workspace.take(Workspace::normalized, dtype, input.rows, input.columns);
  backend.normalize(unscaled, {.gain = norm.gain, .bias = norm.bias}, &divisors, output);
  return {output};
}

void Pass::normalize_in_place(const Tensor& tensor, const NormSpec& spec) {
  const Tensor runs = tensor.with_columns(spec.width);
  backend.normalize(runs, weights.norm(spec), nullptr, runs);
}

void Pass::normalize_in_place(const Tensor& tensor, const std::optional<NormSpec>& spec) {
  if (spec) normalize_in_place(tensor, *spec);
}

void Pass::project(const Input& input, std::initializer_list<Plane> planes, Finish finish,
                   Nonlinearity nonlinearity) {
  backend.project({input.tensor, input.norm, planes, dtype, finish, nonlinearity});
}

void Pass::project_finely(const Input& input, const LinearSpec& linear, const Tensor& output) {
  const Plane plane = weights.plane(linear, output);
  backend.project({.input = input.tensor,
                   .norm = input.norm,
                   .planes = {&plane, 1},
                   .dtype = dtype,
                   .needs_fine_input = true});
}

void Pass::add_projection(const Tensor& input, const LinearSpec& linear, const NormSpec* post_norm,
                          Point point) {
  if (post_norm == nullptr && !hooked(point) && residual.dtype == dtype) {
    project({input}, {weights.plane(linear, residual)}, Finish::accumulate);
    return;
  }
  const Tensor branch = like_residual(Workspace::branch);
  project({input}, {weights.plane(linear, branch)});
  add_branch(branch, post_norm, point);
}

void Pass::add_branch(const Tensor& branch, const NormSpec* post_norm, Point point) {
  if (post_norm != nullptr) normalize_in_place(branch, *post_norm);
  offer(point, branch);
  backend.add(branch, residual);
}

void Pass::offer(Point point, const Tensor& tensor, std::initializer_list<int64_t> shape) {
  const auto [first, last] = hooks.equal_range({layer, point});
  if (first == last) return;
  std::vector<float> values(tensor.size());
  backend.read(tensor, values.data());
  const std::string name = site_name({layer, point});
  for (auto entry = first; entry != last; ++entry) {
    Activation activation{name, shape, hook_position, values};
    if (activation.shape.empty()) activation.shape = {tensor.rows, tensor.columns};
    entry->second(activation);
  }
  backend.write(values.data(), tensor);
}

void Pass::lap(std::string_view operation) {
  if (stopwatch) stopwatch->lap(operation);
}

}  // namespace bitlens
