#pragma once

#include "bindings.h"
#include "bitlens/hooks.h"

namespace bitlens::python {

/// `callback` takes the activation, and returns None or an array to replace it. The hook may be
/// copied or dropped without the GIL.
inline Hook python_hook(nb::callable callback) {
  const std::shared_ptr<nb::callable> held(new nb::callable(std::move(callback)),
                                           [](nb::callable* own) {
                                             const nb::gil_scoped_acquire acquired;
                                             delete own;
                                           });
  return [held](Activation& activation) {
    const nb::gil_scoped_acquire acquired;
    const nb::object result =
        (*held)(to_numpy({activation.shape, activation.values, activation.storage}));
    if (result.is_none()) return;
    const auto replacement = std::make_shared<View<float>>(nb::cast<View<float>>(result));
    activation.values = std::span(replacement->data(), replacement->size());
    activation.storage = replacement;
  };
}

/// The first hook on a tower loads it, which waits for the model.
template <class Runner>
void add_python_hook(Runner& runner, std::string_view name, nb::callable callback, bool edits) {
  Hook hook = python_hook(std::move(callback));
  const nb::gil_scoped_release released;
  runner.add_hook(name, std::move(hook), edits ? Access::edit : Access::read);
}

}  // namespace bitlens::python
