#include "bitlens/batch.h"

#include <nanobind/stl/map.h>

#include "python_hook.h"
#include "signal_check.h"

namespace bitlens::python {
namespace {

template <Array (Batch::*kCall)(const BatchInput&)>
Floats run_batch(Batch& batch, int64_t sequences, const std::optional<View<const Token>>& tokens,
                 const std::optional<View<const uint8_t>>& mask,
                 const std::optional<View<const float>>& residual, int64_t first_layer,
                 std::optional<int64_t> stop_layer, Output output,
                 const std::vector<std::vector<ImageTile>>& tiles) {
  return compute([&] {
    Array result = (batch.*kCall)({sequences, span_of(tokens), span_of(mask), span_of(residual),
                                   first_layer, stop_layer, output, tiles});
    if (result.shape.empty()) result.shape = {0};
    return result;
  });
}

}  // namespace

void bind_batch(nb::module_& module) {
  nb::class_<Adjustments>(module, "Adjustments")
      .def(nb::init())
      .def_rw("centre_writes", &Adjustments::centre_writes)
      .def_rw("centre_logits", &Adjustments::centre_logits)
      .def_rw("fold_norms", &Adjustments::fold_norms)
      .def_rw("biases", &Adjustments::biases);
  nb::enum_<Output>(module, "Output")
      .value("logits", Output::logits)
      .value("last_logits", Output::last_logits)
      .value("residual", Output::residual)
      .value("nothing", Output::nothing);

  const auto construct = [](Batch* batch, const Model& model, const HookOptions& hooks,
                            const Adjustments& adjustments, int64_t capacity,
                            const std::optional<Adapter>& adapter) {
    const nb::gil_scoped_release released;
    new (batch) Batch(model, {hooks, adjustments, capacity, adapter});
    batch->set_interrupt_check(SignalCheck());
  };
  nb::class_<Batch> batch(module, "Batch");
  batch
      .def("__init__", construct, nb::arg("model"), nb::arg("hooks"), nb::arg("adjustments"),
           nb::arg("capacity"), nb::arg("adapter") = nb::none())
      .def("truncate", &Batch::truncate)
      .def("add_hook", add_python_hook<Batch>)
      .def("clear_hooks", &Batch::clear_hooks);
  const auto define_call = [&](const char* name, auto call) {
    batch.def(name, call, nb::arg("sequences"), nb::arg("tokens").none(), nb::arg("mask").none(),
              nb::arg("residual").none(), nb::arg("first_layer"), nb::arg("stop_layer").none(),
              nb::arg("output"), nb::arg("tiles") = nb::list());
  };
  define_call("run", run_batch<&Batch::run>);
  define_call("feed", run_batch<&Batch::feed>);
}

}  // namespace bitlens::python
