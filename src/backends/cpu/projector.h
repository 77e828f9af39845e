#pragma once

#include <array>
#include <vector>

#include "backends/cpu/packed_matrix.h"
#include "backends/cpu/workers.h"

namespace bitlens::cpu {

/// Runs projections: prepares the input once in each form that a plane reads, then multiplies the
/// panels of every plane as one parallel job.
class Projector {
 public:
  Projector(Workers& workers, Math math);

  void run(const Projection& projection);

 private:
  static constexpr size_t kForms = 4;

  /// A projection's input, in the forms that its planes read.
  struct Inputs {
    std::array<Scratch, kForms> storage;
    std::array<PreparedInput, kForms> forms;
  };

  struct alignas(128) ThreadState {
    Inputs inputs;
    uint64_t prepared_job = 0;  ///< The job whose input `inputs` holds.
    Scratch normalized;
    Scratch sums;
    Scratch decoded;
  };

  /// Some tokens of one panel of one plane, or of a gated pair of planes.
  struct Task {
    size_t plane;
    int64_t panel;
    int64_t first_token;
    int64_t tokens;
  };

  InputForm form_for(const Plane& plane, DType dtype) const;
  void reserve(const Projection& projection, Inputs& inputs) const;
  void prepare(const Projection& projection, int64_t token, const Inputs& inputs, ThreadState& own);
  int64_t tokens_per_task(int64_t tokens, int64_t panels) const;
  void run_task(const Projection& projection, const Task& task, const Inputs& inputs,
                ThreadState& own);
  void multiply(const Plane& plane, const Task& task, PreparedInput input, float* sums,
                ThreadState& own);

  Workers& workers_;
  Math math_;
  uint64_t job_ = 0;
  Inputs shared_inputs_;
  std::vector<ThreadState> threads_;
};

}  // namespace bitlens::cpu
