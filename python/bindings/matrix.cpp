#include "bitlens/matrix.h"

#include "base/os/fork.h"
#include "bindings.h"

namespace bitlens::python {
namespace {

Floats multiply(const QuantizedMatrix& matrix, const View<const uint8_t>& input, DType dtype) {
  const auto bytes = std::as_bytes(std::span(input.data(), input.size()));
  return compute([&] { return flat_array(matrix.multiply(bytes, dtype)); });
}

Floats decode(const QuantizedMatrix& matrix) {
  return compute([&] { return flat_array(matrix.decode()); });
}

}  // namespace

void bind_matrix(nb::module_& module) {
  nb::class_<TensorInfo>(module, "TensorInfo")
      .def_ro("name", &TensorInfo::name)
      .def_ro("shape", &TensorInfo::shape)
      .def_ro("encoding", &TensorInfo::encoding)
      .def_ro("bytes", &TensorInfo::bytes);
  nb::enum_<Orientation>(module, "Orientation")
      .value("out_in", Orientation::out_in)
      .value("in_out", Orientation::in_out);
  nb::class_<QuantizedMatrix>(module, "QuantizedMatrix")
      .def_prop_ro("inputs", &QuantizedMatrix::inputs)
      .def_prop_ro("outputs", &QuantizedMatrix::outputs)
      .def_prop_ro("encoding", &QuantizedMatrix::encoding)
      .def_prop_ro("resident_bytes", &QuantizedMatrix::resident_bytes)
      .def("multiply", multiply)
      .def("decode", decode);

  const auto construct = [](TensorFile* file, const std::filesystem::path& path, Math math,
                            const std::string& device, int threads) {
    const nb::gil_scoped_release released;
    const ForkDelay delay;
    new (file) TensorFile(path, {math, device, threads});
  };
  nb::class_<TensorFile>(module, "TensorFile")
      .def("__init__", construct)
      .def("tensors", &TensorFile::tensors)
      .def("matrix", &TensorFile::matrix, WithoutGil());
}

}  // namespace bitlens::python
