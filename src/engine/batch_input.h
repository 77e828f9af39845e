#pragma once

#include "bitlens/batch.h"
#include "model/inventory.h"

namespace bitlens {

/// Returns the tokens in each sequence of `input`. Throws if its parts do not fit each other or
/// the model.
int64_t check_batch_input(const BatchInput& input, const ModelSpec& spec,
                          const Inventory& inventory);

}  // namespace bitlens
