#pragma once

// bitlens._core: the public C++ API, with NumPy arrays that share its memory. Whatever may wait for
// a model runs without the GIL, because the step that it waits for may need the GIL for a hook.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <span>

#include "bitlens/array.h"

namespace bitlens::python {

namespace nb = nanobind;

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
using Floats = nb::ndarray<nb::numpy, float>;

template <class T>
using View = nb::ndarray<T, nb::c_contig, nb::device::cpu>;

template <class T>
std::span<T> span_of(const std::optional<View<T>>& array) {
  return array ? std::span(array->data(), array->size()) : std::span<T>();
}

/// Shares the values. Needs the GIL.
inline Floats to_numpy(const Array& array) {
  using Storage = std::shared_ptr<const void>;
  const nb::capsule owner(new Storage(array.storage),
                          [](void* storage) noexcept { delete static_cast<Storage*>(storage); });
  const std::vector<size_t> shape(array.shape.begin(), array.shape.end());
  return {array.values.data(), shape.size(), shape.data(), owner};
}

inline Array flat_array(std::vector<float> values) {
  const auto owner = std::make_shared<std::vector<float>>(std::move(values));
  return {{std::ssize(*owner)}, *owner, owner};
}

/// Runs `work`, which returns an Array, without the GIL.
template <class Work>
Floats compute(const Work& work) {
  Array array;
  {
    const nb::gil_scoped_release released;
    array = work();
  }
  return to_numpy(array);
}

void bind_model(nb::module_& module);
void bind_adapter(nb::module_& module);
void bind_trace(nb::module_& module);
void bind_batch(nb::module_& module);
void bind_vision(nb::module_& module);
void bind_embedder(nb::module_& module);
void bind_session(nb::module_& module);
void bind_matrix(nb::module_& module);
void bind_stored_bytes(nb::module_& module);

}  // namespace bitlens::python
