// The bytes of a checkpoint's weights, from which Python takes a model's fingerprint.

#include "bindings.h"
#include "bitlens/inspect.h"

namespace bitlens::python {
namespace {

void read_as_memoryviews(const std::filesystem::path& model, const nb::callable& read) {
  const nb::gil_scoped_release released;
  read_stored_weights(model, [&](std::string_view bytes) {
    const nb::gil_scoped_acquire acquired;
    read(nb::steal(
        PyMemoryView_FromMemory(const_cast<char*>(bytes.data()), std::ssize(bytes), PyBUF_READ)));
  });
}

}  // namespace

void bind_stored_bytes(nb::module_& module) {
  module.def("locate_checkpoint", locate_checkpoint);
  module.def("read_stored_weights", read_as_memoryviews);
}

}  // namespace bitlens::python
