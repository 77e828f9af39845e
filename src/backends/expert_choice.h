#pragma once

#include "backends/operations.h"

namespace bitlens {

/// Writes one token's row of `routing.chosen` and `routing.weights`. All of the routing's memory
/// must be the host's. Among equal scores, the higher logit wins, and then the lower number.
void choose_for_token(const Routing& routing, int64_t token);

}  // namespace bitlens
