#pragma once

#include "bitlens/batch.h"
#include "model/module_index.h"
#include "model/pass.h"

namespace bitlens {

/// Returns the tokens in each sequence of `input`. Throws if its parts do not fit each other or
/// the model.
int64_t check_batch_input(const BatchInput& input, const ModelSpec& spec);

/// Puts the biases on the device. Throws for one that fits no module, or an adjustment that would
/// change what the model computes.
PassAdjustments load_adjustments(const Adjustments& adjustments, const ModuleIndex& modules,
                                 Backend& backend);

}  // namespace bitlens
