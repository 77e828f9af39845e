#pragma once

#include "backends/cpu/packed_matrix.h"
#include "backends/cpu/workers.h"

namespace bitlens::cpu {

/// Multiplies by a matrix that is stored as `[in, out]`, as a backward pass does.
///
/// A panel is `[column][row]`, so it takes the place of a FloatProduct's input, and the tokens that
/// of its weights: a vector lane is a token, and each sum runs in the order of the rows.
class TransposedProjector {
 public:
  explicit TransposedProjector(Workers& workers)
      : workers_(workers), threads_(workers.pool.size()) {}

  /// See Backend::project_transposed().
  void run(const Tensor& input, const PackedMatrix& matrix, const Tensor& output);

 private:
  /// Some columns of one head's product, for every token of a pass.
  struct Task {
    int64_t tokens;
    int64_t first_row;
    int64_t end_row;
    int64_t first_column;
    int64_t columns;
  };

  struct ThreadState {
    Scratch decoded;
    Scratch sums;
  };

  /// `output` is f32.
  void run_pass(const Tensor& input, const PackedMatrix& matrix, const Tensor& output);

  /// The input as f32 `[group][column][lanes]`, in groups of kPanelRows tokens but for the last.
  const float* put_tokens_in_lanes(const Tensor& input);

  /// Returns `[group][column][lanes]`.
  const float* multiply(const float* inputs, const PackedMatrix& matrix, const Task& task,
                        ThreadState& own) const;

  /// Writes that for a task that is short enough for one chain of additions.
  void sum_rows(const float* inputs, const PackedMatrix& matrix, const Task& task, Scratch& decoded,
                float* sums) const;

  Workers& workers_;
  Scratch inputs_;
  Scratch results_;
  std::vector<ThreadState> threads_;
};

}  // namespace bitlens::cpu
