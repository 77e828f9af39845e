// Model's account of its weights.

#include <numeric>

#include "backends/buffer_pool.h"
#include "base/error.h"
#include "engine/model_state.h"

namespace bitlens {
namespace {

Array new_array(std::vector<int64_t> shape) {
  const int64_t size = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  const Memory memory = allocate_block(size * sizeof(float));
  return {std::move(shape), std::span(reinterpret_cast<float*>(memory.get()), size), memory};
}

/// Copies a resident vector, which may be null, into `values`.
void read_vector(Backend& backend, const float* resident, float absent, std::span<float> values) {
  if (resident != nullptr) {
    backend.read(view_of_floats(resident, std::ssize(values)), values.data());
  } else {
    std::ranges::fill(values, absent);
  }
}

void decode_rows(Backend& backend, const Matrix& matrix, std::span<const Token> rows,
                 float* values) {
  constexpr int64_t kRowsPerStep = 256;
  BufferPool pool(backend);
  for (int64_t first = 0; first < std::ssize(rows); first += kRowsPerStep) {
    const int64_t count = std::min(kRowsPerStep, std::ssize(rows) - first);
    const BufferPool::Loan decoded = pool.take(DType::f32, count, matrix.columns());
    backend.embed(matrix, rows.subspan(first, count), decoded);
    backend.read(decoded, values + first * matrix.columns());
  }
}

}  // namespace

ModelTraits Model::traits() const { return traits_of(state_->spec, state_->inventory()); }

std::vector<ModuleInfo> Model::modules() const {
  std::vector<ModuleInfo> found;
  for (const Module& module : state_->modules().all()) found.push_back(module.info);
  return found;
}

Array Model::weight(std::string_view module, std::optional<std::span<const Token>> rows) const {
  const Module& found = state_->modules().find(module);
  std::vector<Token> all_rows(rows ? 0 : found.info.rows);
  std::iota(all_rows.begin(), all_rows.end(), 0);
  const std::span<const Token> wanted = rows.value_or(all_rows);
  for (const Token row : wanted) {
    if (row < 0 || row >= found.info.rows)
      fail("row {} is outside the {} of {}", row, found.info.rows, module);
  }

  const int64_t columns = found.info.columns;
  Array array = new_array({std::ssize(wanted), columns});
  const std::lock_guard lock(state_->backend_mutex);
  if (found.linear != nullptr) {
    decode_rows(*state_->backend, state_->weights.matrix(*found.linear), wanted,
                array.values.data());
    return array;
  }
  for (int64_t row = 0; row < std::ssize(wanted); ++row) {
    read_vector(*state_->backend, state_->weights.norm(*found.norm).gain, 1,
                array.values.subspan(row * columns, columns));
  }
  return array;
}

Array Model::bias(std::string_view module) const {
  const Module& found = state_->modules().find(module);
  const Weights& weights = state_->weights;
  const bool is_matrix = found.linear != nullptr;
  Array array = new_array({is_matrix ? found.info.rows : found.info.columns});
  const std::lock_guard lock(state_->backend_mutex);
  read_vector(*state_->backend,
              is_matrix ? weights.bias(*found.linear) : weights.norm(*found.norm).bias, 0,
              array.values);
  return array;
}

}  // namespace bitlens
