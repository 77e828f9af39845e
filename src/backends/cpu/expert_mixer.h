#pragma once

#include <vector>

#include "backends/cpu/projector.h"

namespace bitlens::cpu {

/// Runs a mixture of experts. Each (token, expert) pair takes a slot, the slots are sorted by
/// expert, and all experts then run together as two projections.
class ExpertMixer {
 public:
  ExpertMixer(Workers& workers, Projector& projector) : workers_(workers), projector_(projector) {}

  /// Backend's operations on experts.
  void score(const Routing& routing);
  void choose(const Routing& routing);
  void project_up(const Mixture& mixture, const Tensor* up);
  void project_down(const Mixture& mixture);

 private:
  void assign_slots(const Mixture& mixture);

  /// The given matrices of each expert that has tokens, writing to its slots of `output`.
  std::vector<Plane> planes_of(const Mixture& mixture,
                               std::initializer_list<const Matrix * Expert::*> roles,
                               const Tensor& output) const;

  Workers& workers_;
  Projector& projector_;
  std::vector<int64_t> slot_starts_;  ///< Of each expert, and then the end.
  std::vector<int32_t> slots_;        ///< `[tokens, active]`
  std::vector<int64_t> first_slots_;  ///< Of each expert that has tokens.
  Scratch outputs_;
};

}  // namespace bitlens::cpu
