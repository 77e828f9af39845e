#include "bitlens/session.h"

#include "signal_check.h"

namespace bitlens::python {

void bind_session(nb::module_& module) {
  const auto construct = [](Session* place, const Model& model, bool uses_head,
                            std::optional<Model> draft, int64_t length,
                            const std::optional<Adapter>& adapter) {
    const nb::gil_scoped_release released;
    Session session(model);
    session.set_interrupt_check(SignalCheck());
    if (adapter) session.adapt(*adapter);
    session.speculate({true, uses_head, std::move(draft), length});
    new (place) Session(std::move(session));
  };
  const auto feed = [](Session& session, const std::vector<Token>& tokens) {
    return compute([&] {
      const std::span<const float> logits = session.feed(tokens);
      const auto copy = std::make_shared<std::vector<float>>(logits.begin(), logits.end());
      return Array{{std::ssize(logits)}, *copy, copy};
    });
  };
  nb::class_<Session>(module, "SpeculatingSession")
      .def("__init__", construct, nb::arg("model"), nb::arg("uses_head"), nb::arg("draft").none(),
           nb::arg("length"), nb::arg("adapter") = nb::none())
      .def("feed", feed);
}

}  // namespace bitlens::python
