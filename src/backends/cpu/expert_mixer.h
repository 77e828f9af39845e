#pragma once

#include <vector>

#include "backends/cpu/projector.h"

namespace bitlens::cpu {

/// Runs a mixture of experts. Each (token, expert) pair takes a slot, the slots are sorted by
/// expert, and all experts then run together as two projections.
class ExpertMixer {
 public:
  ExpertMixer(Workers& workers, Projector& projector) : workers_(workers), projector_(projector) {}

  /// See Backend::route() and Backend::mix_experts().
  void route(const Routing& routing);
  void mix(const Mixture& mixture);

 private:
  void assign_slots(const Mixture& mixture);
  void run_experts(const Mixture& mixture, const Tensor& hidden, const Tensor& outputs);

  Workers& workers_;
  Projector& projector_;
  std::vector<int64_t> slot_starts_;  ///< Of each expert, and then the end.
  std::vector<int32_t> slots_;        ///< `[tokens, active]`
  Scratch hidden_;
  Scratch outputs_;
};

}  // namespace bitlens::cpu
