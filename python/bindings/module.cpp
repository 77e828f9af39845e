#include "base/text/printable.h"
#include "bindings.h"
#include "bitlens/error.h"
#include "bitlens/text.h"
#include "bitlens/types.h"

namespace {

/// A message may quote a file, and a traceback goes to a terminal.
void raise_printably(const std::exception_ptr& thrown, void* error_class) {
  try {
    std::rethrow_exception(thrown);
  } catch (const bitlens::Error& error) {
    PyErr_SetString(static_cast<PyObject*>(error_class), bitlens::printable(error.what()).c_str());
  }
}

/// Throws what a handler raises, as Ctrl-C's does.
void run_signal_handlers() {
  const nanobind::gil_scoped_acquire acquired;
  if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
}

/// Reading lets go of the GIL, as another thread may be the one that fills a pipe.
void bind_text(nanobind::module_& module) {
  namespace nb = nanobind;
  using bitlens::TextLines;
  using bitlens::python::WithoutGil;
  const auto read_text = [](const std::filesystem::path& path) {
    return bitlens::read_text(path, run_signal_handlers);
  };
  const auto open_lines = [](TextLines* lines, const std::filesystem::path& path) {
    new (lines) TextLines(path, run_signal_handlers);
  };
  const auto next_line = [](TextLines& lines) {
    std::optional<std::string> line = lines.next();
    if (!line) throw nb::stop_iteration();
    return std::move(*line);
  };
  module.def("read_text", read_text, nb::arg("path"), WithoutGil());
  nb::class_<TextLines>(module, "TextLines")
      .def("__init__", open_lines, nb::arg("path"), WithoutGil())
      .def("__iter__", [](nb::object lines) { return lines; })
      .def("__next__", next_line, WithoutGil());
}

}  // namespace

NB_MODULE(_core, module) {
  namespace nb = nanobind;
  using bitlens::DType;
  using bitlens::Math;

  nb::set_leak_warnings(false);  // A model that lives until exit is no leak.
  module.attr("version") = BITLENS_VERSION;
  const nb::exception<bitlens::Error> error(module, "Error", PyExc_RuntimeError);
  error.attr("__doc__") = "Bad input or a failed operation. The message names the cause.";
  nb::register_exception_translator(raise_printably, error.ptr());
  nb::enum_<DType>(module, "DType")
      .value("f32", DType::f32)
      .value("bf16", DType::bf16)
      .value("f16", DType::f16);
  nb::enum_<Math>(module, "Math").value("fast", Math::fast).value("exact", Math::exact);

  bind_text(module);
  bitlens::python::bind_model(module);
  bitlens::python::bind_vision(module);
  bitlens::python::bind_adapter(module);
  bitlens::python::bind_batch(module);
  bitlens::python::bind_trace(module);
  bitlens::python::bind_embedder(module);
  bitlens::python::bind_session(module);
  bitlens::python::bind_matrix(module);
  bitlens::python::bind_stored_bytes(module);
}
