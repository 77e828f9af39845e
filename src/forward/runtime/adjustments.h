#pragma once

#include <unordered_map>

#include "backends/tensors.h"
#include "bitlens/batch.h"
#include "model/module_index.h"

namespace bitlens {

/// The public Adjustments, with the biases on the device.
struct ResidentAdjustments {
  bool centre_writes = false;
  bool centre_logits = false;
  bool fold_norms = false;
  std::unordered_map<const LinearSpec*, const float*> biases;
  DeviceTensor all_biases;
};

/// Throws for a bias that fits no module, or an adjustment that would change what the model
/// computes.
ResidentAdjustments load_adjustments(const Adjustments& adjustments, const ModuleIndex& modules,
                                     Backend& backend);

}  // namespace bitlens
