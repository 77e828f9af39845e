#include "base/os/fork.h"
#include "bitlens/embed.h"
#include "python_hook.h"
#include "signal_check.h"

namespace bitlens::python {

void bind_embedder(nb::module_& module) {
  using Texts = std::vector<std::string>;
  const auto load = [](const std::filesystem::path& path, const LoadOptions& options) {
    Embedder embedder = [&] {
      const ForkDelay delay;
      return Embedder::load(path, options);
    }();
    embedder.set_interrupt_check(SignalCheck());
    return embedder;
  };
  const auto embed = [](const Embedder& embedder, const Texts& texts, std::string_view prompt) {
    return compute([&] { return embedder.embed(texts, prompt); });
  };
  const auto score = [](const Embedder& embedder, const std::string& query, const Texts& texts) {
    return compute([&] { return embedder.score(query, texts); });
  };
  nb::class_<Embedder>(module, "Embedder")
      .def_static("load", load, WithoutGil())
      .def_prop_ro("info", &Embedder::info)
      .def("embed", embed)
      .def("score", score)
      .def("hook_names", &Embedder::hook_names)
      .def("add_hook", add_python_hook<Embedder>)
      .def("clear_hooks", &Embedder::clear_hooks, WithoutGil());
}

}  // namespace bitlens::python
