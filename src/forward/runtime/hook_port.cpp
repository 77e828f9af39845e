#include "forward/runtime/hook_port.h"

namespace bitlens {

std::vector<int64_t> HookPort::shape_of(const HookPoint& point, const Value& x) {
  const Tensor& tensor = values_.read(x);
  if (point.is_flat) return {tensor.size() / x.width, x.width};
  const int64_t sequences = std::ssize(rows_.live());
  std::vector<int64_t> shape = {tensor.rows};
  if (has_sequence_axis) shape = {sequences, tensor.rows / sequences};
  if (x.heads > 0) shape.push_back(x.heads);
  shape.push_back(x.width);
  return shape;
}

void HookPort::offer(const HookPoint& point, Value& x) {
  if (!is_hooked(point)) return;
  std::vector<int64_t> shape = shape_of(point, x);
  // Hooks edit a shareable value where it lies, so it must be the only copy.
  const bool is_shared = ValueStore::stored(x).host_memory != nullptr;
  if (is_shared) values_.overwrite(x);
  const Array offered = fetch(x, std::move(shape));
  const Array left = hooks.call({layer, point.name}, offered, first_position);
  if (is_shared && left.values.data() != offered.values.data()) {
    // A hook may have kept what it replaced, so that stays as it is.
    x = values_.make_shareable(DType::f32, values_.read(x).rows, x.width, x.heads);
    model_.backend.write(left.values.data(), values_.read(x));
  } else if (!is_shared && is_edited(point)) {
    model_.backend.write(left.values.data(), values_.overwrite(x));
  }
  ValueStore::stored(x).was_hooked = true;
}

void HookPort::offer(const HookPoint& point, const Tensor& tensor, std::vector<int64_t> shape,
                     int64_t expert) {
  const Site site{layer, point.name, expert};
  if (!hooks.contains(site)) return;
  const Array left = hooks.call(site, fetch(tensor, std::move(shape)), first_position);
  if (hooks.edits(site)) model_.backend.write(left.values.data(), tensor);
}

Array HookPort::fetch(const Tensor& tensor, std::vector<int64_t> shape) {
  const Memory memory = model_.host_memory.allocate(tensor.size() * sizeof(float));
  const std::span values(reinterpret_cast<float*>(memory.get()), tensor.size());
  model_.backend.read(tensor, values.data());
  return {std::move(shape), values, memory};
}

Array HookPort::fetch(const Value& x, std::vector<int64_t> shape) {
  const Tensor& tensor = values_.read(x);
  StoredValue& value = ValueStore::stored(x);
  if (!value.host_memory) return fetch(tensor, std::move(shape));
  value.is_frozen = true;
  return {std::move(shape), std::span(floats_of(tensor), tensor.size()), value.host_memory};
}

}  // namespace bitlens
