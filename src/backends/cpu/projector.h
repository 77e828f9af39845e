#pragma once

#include <vector>

#include "backends/cpu/projection_inputs.h"

namespace bitlens::cpu {

/// Runs projections: prepares the input once in each form that a plane reads, then multiplies the
/// panels of every plane as one parallel job.
class Projector {
 public:
  /// Gives each expert its own run of tokens, from an input whose rows are copied into slots.
  struct Slots {
    size_t planes_per_expert = 1;
    std::span<const int64_t> first_of_expert;  ///< Its output's rows say how many it has.
    std::span<const int32_t> of_token;         ///< `[tokens, copies]`. Empty: a row is a slot.
  };

  Projector(Workers& workers, Math math);

  void run(const Projection& projection, const Slots* slots = nullptr);

 private:
  struct alignas(128) ThreadState {
    Scratch inputs;
    uint64_t prepared_job = 0;  ///< The job whose input `inputs` holds.
    Scratch rows;
    Scratch sums;
    Scratch decoded;
  };

  /// One plane, or a gated pair: whatever fills one output.
  struct Part {
    const Plane* planes;
    size_t plane_count;
    size_t inputs[2];  ///< Of each plane, in `inputs_`.
    int64_t first_slot;
    int64_t first_task = 0;
    int64_t tokens_per_task = 0;
  };

  /// Some tokens of one panel of a part.
  struct Task {
    const Part& part;
    int64_t panel;
    int64_t first_token;
    int64_t tokens;
  };

  void list_parts(const Projection& projection, const Slots* slots);
  /// Cuts the parts into tasks, and returns their number.
  int64_t divide_parts();
  Task task_numbered(int64_t index) const;
  void run_task(const Projection& projection, const Task& task, std::byte* inputs,
                ThreadState& own);
  void multiply(const Plane& plane, const Task& task, const PreparedInput& input, float* sums,
                ThreadState& own);

  Workers& workers_;
  uint64_t job_ = 0;
  ProjectionInputs inputs_;
  Scratch shared_inputs_;
  std::vector<Part> parts_;
  std::vector<ThreadState> threads_;
};

}  // namespace bitlens::cpu
