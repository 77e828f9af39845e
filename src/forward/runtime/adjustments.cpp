#include "forward/runtime/adjustments.h"

#include "base/error.h"

namespace bitlens {

ResidentAdjustments load_adjustments(const Adjustments& adjustments, const ModuleIndex& modules,
                                     Backend& backend) {
  if (adjustments.centre_writes &&
      modules.find("ln_final").info.kind != ModuleInfo::Kind::layer_norm)
    fail("centring the residual would change this model's results: its norms do not centre");
  ResidentAdjustments loaded{adjustments.centre_writes, adjustments.centre_logits,
                             adjustments.fold_norms};
  if (adjustments.biases.empty()) return loaded;

  std::vector<float> all;
  for (const auto& [name, bias] : adjustments.biases)
    all.insert(all.end(), bias.begin(), bias.end());
  loaded.all_biases = DeviceTensor(backend, all);
  const float* next = floats_of(loaded.all_biases);
  for (const auto& [name, bias] : adjustments.biases) {
    const Module& module = modules.find(name);
    if (module.linear == nullptr || name.ends_with("embed") || name.find(".experts.") != name.npos)
      fail("the bias of {} cannot be replaced", name);
    if (std::ssize(bias) != module.info.rows)
      fail("expected a bias of {} values for {}, found {}", module.info.rows, name, bias.size());
    loaded.biases[module.linear] = next;
    next += bias.size();
  }
  return loaded;
}

}  // namespace bitlens
