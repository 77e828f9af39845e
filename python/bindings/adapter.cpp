#include "bitlens/adapter.h"

#include <nanobind/stl/map.h>

#include "bindings.h"

namespace bitlens::python {

void bind_adapter(nb::module_& module) {
  const auto construct = [](LowRankUpdate* update, float scale, const View<const float>& down,
                            const View<const float>& up) {
    new (update) LowRankUpdate{down.ndim() > 0 ? static_cast<int64_t>(down.shape(0)) : 0,
                               scale,
                               {down.data(), down.data() + down.size()},
                               {up.data(), up.data() + up.size()}};
  };
  nb::class_<LowRankUpdate>(module, "LowRankUpdate")
      .def("__init__", construct)
      .def_ro("rank", &LowRankUpdate::rank)
      .def_ro("scale", &LowRankUpdate::scale)
      .def_prop_ro(
          "down", [](const LowRankUpdate& update) { return to_numpy(flat_array(update.down)); },
          nb::rv_policy::automatic)
      .def_prop_ro(
          "up", [](const LowRankUpdate& update) { return to_numpy(flat_array(update.up)); },
          nb::rv_policy::automatic);
  nb::class_<AdapterTarget>(module, "AdapterTarget")
      .def_ro("name", &AdapterTarget::name)
      .def_ro("rows", &AdapterTarget::rows)
      .def_ro("columns", &AdapterTarget::columns)
      .def_ro("modules", &AdapterTarget::modules);
  nb::class_<Adapter>(module, "Adapter")
      .def(nb::init<Model, const AdapterWeights&>(), WithoutGil());
  module.def("adapter_targets", adapter_targets);
  module.def("read_adapter", read_adapter, WithoutGil());
}

}  // namespace bitlens::python
