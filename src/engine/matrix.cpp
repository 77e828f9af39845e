#include "bitlens/matrix.h"

#include <algorithm>
#include <mutex>

#include "backends/buffer_pool.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/os/fork.h"
#include "engine/tensor_list.h"
#include "families/registry.h"

namespace bitlens {

struct TensorFile::State {
  Checkpoint checkpoint;
  std::unique_ptr<Backend> backend;
  BufferPool pool{*backend};
  LongMutex backend_mutex;
};

struct QuantizedMatrix::State {
  std::shared_ptr<TensorFile::State> file;
  StoredMatrixPtr stored;
  std::unique_ptr<Matrix> resident;
  Orientation orientation;
};

TensorFile::TensorFile(const std::filesystem::path& path, const MatrixOptions& options) {
  Checkpoint checkpoint = open_checkpoint(path);
  state_.reset(new State{std::move(checkpoint),
                         open_backend({options.device, options.threads, options.math})});
  if (options.device != "cpu") state_->backend_mutex.forbid_in_children(state_);
}

std::vector<TensorInfo> TensorFile::tensors() const { return list_tensors(state_->checkpoint); }

QuantizedMatrix TensorFile::matrix(std::string_view name, Orientation orientation) const {
  const Checkpoint& checkpoint = state_->checkpoint;
  const auto found = std::ranges::find_if(
      checkpoint.tensors, [&](const auto& entry) { return entry.second.name == name; });
  if (found == checkpoint.tensors.end()) fail("{} has no tensor named {}", checkpoint.path, name);
  return with_context(fmt::format("{}: tensor {}", checkpoint.path, name), [&] {
    const StoredMatrixPtr& stored = found->second.matrix;
    if (!stored) fail("{}", found->second.problem);
    const std::lock_guard lock(state_->backend_mutex);
    return QuantizedMatrix(std::make_shared<QuantizedMatrix::State>(
        QuantizedMatrix::State{state_, stored, state_->backend->load(stored), orientation}));
  });
}

QuantizedMatrix::QuantizedMatrix(std::shared_ptr<const State> state) : state_(std::move(state)) {}

int64_t QuantizedMatrix::inputs() const {
  return state_->orientation == Orientation::out_in ? state_->stored->columns()
                                                    : state_->stored->rows();
}

int64_t QuantizedMatrix::outputs() const {
  return state_->orientation == Orientation::out_in ? state_->stored->rows()
                                                    : state_->stored->columns();
}

const std::string& QuantizedMatrix::encoding() const { return state_->stored->encoding(); }

uint64_t QuantizedMatrix::resident_bytes() const { return state_->resident->bytes(); }

std::vector<float> QuantizedMatrix::decode() const { return state_->stored->decode(); }

std::vector<float> QuantizedMatrix::multiply(std::span<const float> input) const {
  return multiply(std::as_bytes(input), DType::f32);
}

std::vector<float> QuantizedMatrix::multiply(std::span<const std::byte> input, DType dtype) const {
  constexpr int64_t kVectorsPerStep = 512;
  const int64_t vector_bytes = inputs() * size_of(dtype);
  if (std::ssize(input) % vector_bytes != 0) {
    fail("expected vectors of {} {} values, {} bytes each, found {} bytes", inputs(),
         to_string(dtype), vector_bytes, input.size());
  }
  const int64_t vectors = std::ssize(input) / vector_bytes;
  std::vector<float> result(vectors * outputs());
  std::vector<float> widened(std::min(vectors, kVectorsPerStep) * inputs());

  TensorFile::State& file = *state_->file;
  const std::lock_guard lock(file.backend_mutex);
  for (int64_t first = 0; first < vectors; first += kVectorsPerStep) {
    const int64_t count = std::min(kVectorsPerStep, vectors - first);
    const BufferPool::Loan from = file.pool.take(DType::f32, count, inputs());
    const BufferPool::Loan to = file.pool.take(DType::f32, count, outputs());
    widen(&input[first * vector_bytes], dtype, from.size(), widened.data());
    file.backend->write(widened.data(), from);
    if (state_->orientation == Orientation::out_in) {
      const Plane plane{.weights = state_->resident.get(), .output = to};
      file.backend->project({.input = from, .planes = {&plane, 1}});
    } else {
      file.backend->project_transposed(from, *state_->resident, to);
    }
    file.backend->read(to, &result[first * outputs()]);
  }
  return result;
}

}  // namespace bitlens
