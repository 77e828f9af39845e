#include "bitlens/trace.h"

#include "base/os/openmp.h"
#include "bindings.h"

namespace bitlens::python {
namespace {

template <Array (PackedWeights::*kProduct)(std::span<const float>, int64_t) const>
Floats packed_product(const PackedWeights& weights, const View<const float>& input, int64_t heads,
                      int torch_threads) {
  const OpenMpLoan loan(torch_threads);
  return compute([&] { return (weights.*kProduct)({input.data(), input.size()}, heads); });
}

nb::dict settings_of(const Instruction& instruction) {
  nb::dict settings;
  for (const auto& [key, setting] : instruction.settings) {
    const auto convert = []<class Kind>(const Kind& value) {
      if constexpr (std::is_same_v<Kind, Array>) {
        return nb::cast(to_numpy(value));
      } else {
        return nb::cast(value, nb::rv_policy::copy);
      }
    };
    settings[key.c_str()] = std::visit(convert, setting);
  }
  return settings;
}

std::vector<Instruction> trace(const Model& model, const HookOptions& hooks,
                               const Adjustments& adjustments,
                               const std::vector<std::string>& hooked, int64_t sequences,
                               const std::optional<View<const Token>>& tokens,
                               const std::optional<View<const uint8_t>>& mask,
                               const std::optional<View<const float>>& residual,
                               int64_t first_layer, std::optional<int64_t> stop_layer,
                               Output output, const std::vector<std::vector<ImageTile>>& tiles) {
  const nb::gil_scoped_release released;
  return trace_pass(model, {hooks, adjustments},
                    {sequences, span_of(tokens), span_of(mask), span_of(residual), first_layer,
                     stop_layer, output, tiles},
                    hooked);
}

}  // namespace

void bind_trace(nb::module_& module) {
  const auto bias_of = [](const PackedWeights& weights) {
    return weights.bias ? nb::cast(to_numpy(*weights.bias)) : nb::none();
  };
  const auto decode_rows = [](const PackedWeights& weights, int64_t first, int64_t count) {
    return compute([&] { return weights.decode_rows(first, count); });
  };
  nb::class_<PackedWeights>(module, "PackedWeights")
      .def_ro("name", &PackedWeights::name)
      .def_prop_ro("rows", &PackedWeights::rows)
      .def_prop_ro("columns", &PackedWeights::columns)
      .def_prop_ro("bias", bias_of)
      .def("multiply", packed_product<&PackedWeights::multiply>)
      .def("multiply_transposed", packed_product<&PackedWeights::multiply_transposed>)
      .def("multiply_each_head", packed_product<&PackedWeights::multiply_each_head>)
      .def("decode_rows", decode_rows);
  nb::class_<Instruction>(module, "Instruction")
      .def_ro("operation", &Instruction::operation)
      .def_ro("inputs", &Instruction::inputs)
      .def_prop_ro("settings", settings_of)
      .def_ro("shape", &Instruction::shape);
  module.def("trace_pass", trace, nb::arg("model"), nb::arg("hooks"), nb::arg("adjustments"),
             nb::arg("hooked"), nb::arg("sequences"), nb::arg("tokens").none(),
             nb::arg("mask").none(), nb::arg("residual").none(), nb::arg("first_layer"),
             nb::arg("stop_layer").none(), nb::arg("output"), nb::arg("tiles"));
}

}  // namespace bitlens::python
