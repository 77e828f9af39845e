#include "families/towers/vision_spec.h"

#include "base/error.h"

namespace bitlens {

std::vector<float> reorder_kernel(std::span<const float> kernel, const PixelFormat& from,
                                  const PixelFormat& to, int64_t first_frame) {
  const int64_t rows = std::ssize(kernel) / from.width();
  std::vector<float> reordered(rows * to.width());
  for (int64_t value = 0; value < to.width(); ++value) {
    const int64_t channel = value % 3;
    const int64_t x = value / 3 % to.patch;
    const int64_t y = value / 3 / to.patch % to.patch;
    const int64_t frame = value / 3 / to.patch / to.patch;
    for (int64_t row = 0; row < rows; ++row) {
      reordered[row * to.width() + to.index(channel, frame, y, x)] =
          kernel[row * from.width() + from.index(channel, first_frame + frame, y, x)];
    }
  }
  return reordered;
}

const StoredTensor* TowerSource::find(const ModuleName& name) const {
  const std::string& own = is_gguf() ? name.gguf : name.transformers;
  auto found = checkpoint.tensors.find(own + ".weight");
  if (found == checkpoint.tensors.end()) found = checkpoint.tensors.find(own);
  return found != checkpoint.tensors.end() ? &found->second : nullptr;
}

int64_t TowerSource::extent(const ModuleName& name, size_t axis) const {
  const StoredTensor* tensor = find(name);
  if (tensor == nullptr)
    fail("the tower's tensor {} is missing", is_gguf() ? name.gguf : name.transformers);
  if (!tensor->matrix) fail("tensor {}: {}", tensor->name, tensor->problem);
  if (axis >= tensor->shape.size()) fail("tensor {} has too few dimensions", tensor->name);
  return tensor->shape[axis];
}

}  // namespace bitlens
