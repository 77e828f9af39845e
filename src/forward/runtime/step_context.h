#pragma once

#include "forward/runtime/hook_port.h"

namespace bitlens {

/// The parts that BackendOps's operations work with.
struct StepContext {
  StepContext(const ResidentModel& resident, ResidentAdjustments given)
      : model(resident), adjustments(std::move(given)) {}
  StepContext(const StepContext&) = delete;
  StepContext& operator=(const StepContext&) = delete;

  ResidentModel model;
  ResidentAdjustments adjustments;
  BufferPool pool{model.backend};
  StepRows rows{model.backend, pool};
  Profiler profiler{model.weights.inventory(), model.backend};
  ValueStore values{model, adjustments, pool, rows, profiler};
  HookPort port{model, values, rows};
};

}  // namespace bitlens
