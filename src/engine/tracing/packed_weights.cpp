#include <numeric>

#include "backends/tensors.h"
#include "base/error.h"
#include "base/os/room.h"
#include "bitlens/trace.h"
#include "engine/loaded_model.h"

namespace bitlens {
namespace {

/// Calls `work(backend, output)`, and returns the output. The CPU writes it where it stays.
template <class Work>
Array fill_on_device(LoadedModel& model, int64_t rows, int64_t columns, const Work& work) {
  const size_t bytes = rows * columns * sizeof(float);
  check_room_for_activations(bytes);
  const Memory memory = model.host_memory->allocate(bytes);
  Array result{
      {rows, columns}, {reinterpret_cast<float*>(memory.get()), bytes / sizeof(float)}, memory};
  if (rows == 0) return result;
  const std::lock_guard lock(model.backend_mutex);
  Backend& backend = *model.backend;
  if (backend.works_in_host_memory()) {
    work(backend, Tensor{memory.get(), DType::f32, rows, columns});
  } else {
    const DeviceTensor output(backend, DType::f32, rows, columns);
    work(backend, output);
    backend.read(output, result.values.data());
  }
  return result;
}

/// The CPU reads the values where they are.
DeviceTensor show_to_device(Backend& backend, std::span<const float> values, int64_t columns) {
  DeviceTensor tensor;
  if (!backend.works_in_host_memory()) tensor = DeviceTensor(backend, values);
  const Tensor flat = tensor.memory ? tensor : view_of_floats(values.data(), std::ssize(values));
  static_cast<Tensor&>(tensor) = flat.with_columns(columns);
  return tensor;
}

int64_t count_whole_tokens(std::span<const float> input, int64_t columns, int64_t heads) {
  if (heads < 1) fail("expected 1 or more heads, found {}", heads);
  if (std::ssize(input) % columns != 0)
    fail("expected {} values for each token, found {} in all", columns, input.size());
  return std::ssize(input) / columns;
}

}  // namespace

PackedWeights::PackedWeights(Model model, const Matrix& matrix, std::string module,
                             std::optional<Array> offsets)
    : name(std::move(module)),
      bias(std::move(offsets)),
      model_(std::move(model)),
      matrix_(&matrix) {}

int64_t PackedWeights::rows() const { return matrix_->rows(); }
int64_t PackedWeights::columns() const { return matrix_->columns(); }

Array PackedWeights::multiply(std::span<const float> input, int64_t heads) const {
  const int64_t tokens = count_whole_tokens(input, std::max<int64_t>(heads, 1) * columns(), heads);
  return fill_on_device(
      loaded_part(model_), tokens, rows(), [&](Backend& backend, const Tensor& output) {
        const DeviceTensor x = show_to_device(backend, input, columns());
        const Plane plane{.weights = matrix_, .output = output};
        backend.project({.input = x, .planes = {&plane, 1}, .heads = heads, .is_exact = true});
      });
}

Array PackedWeights::multiply_transposed(std::span<const float> input, int64_t heads) const {
  const int64_t tokens = count_whole_tokens(input, rows(), heads);
  return fill_on_device(
      loaded_part(model_), tokens * heads, columns(), [&](Backend& backend, const Tensor& output) {
        backend.project_transposed(show_to_device(backend, input, rows()), *matrix_, output);
      });
}

Array PackedWeights::multiply_each_head(std::span<const float> input, int64_t heads) const {
  const int64_t tokens = count_whole_tokens(input, columns(), heads);
  return fill_on_device(
      loaded_part(model_), tokens * heads, rows(), [&](Backend& backend, const Tensor& output) {
        backend.project_each_head(show_to_device(backend, input, columns()), *matrix_, output);
      });
}

Array PackedWeights::decode_rows(int64_t first, int64_t count) const {
  if (first < 0 || count < 0 || count > rows() - first)
    fail("{} rows from {} on are outside the {} of {}", count, first, rows(), name);
  std::vector<Token> ids(count);
  std::iota(ids.begin(), ids.end(), first);
  return fill_on_device(
      loaded_part(model_), count, columns(),
      [&](Backend& backend, const Tensor& output) { backend.embed(*matrix_, ids, output); });
}

}  // namespace bitlens
