#pragma once

#include "forward/ops.h"
#include "model/spec.h"

namespace bitlens {

/// Passes `residual` through the layers from `first` up to, but not with, `stop`.
Value run_stack(Ops& ops, const StackSpec& stack, int64_t first, int64_t stop, Value residual,
                const Value& side_input = {});

}  // namespace bitlens
