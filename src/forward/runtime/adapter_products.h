#pragma once

#include "forward/runtime/step_rows.h"

namespace bitlens {

/// Adds to a projection's output what each sequence's own adapter makes of its input.
class AdapterProducts {
 public:
  AdapterProducts(Backend& backend, BufferPool& pool, const StepRows& rows)
      : backend_(backend), pool_(pool), rows_(rows) {}

  /// Whether it has anything to add for some sequence of the step.
  bool adapts(const LinearSpec& linear) const;

  /// Both tensors have a row for each token.
  void add(const Tensor& input, const LinearSpec& linear, const Tensor& output) const;

  /// For the shapes of Projection::heads.
  void add_by_head(const Tensor& input, const LinearSpec& linear, const Tensor& output) const;

  /// For the shapes of Backend::project_each_head().
  void add_head_shares(const Tensor& input, const LinearSpec& linear, const Tensor& shares) const;

 private:
  /// add(), for tensors with `each` rows for each token.
  void add_rows(const Tensor& input, const LinearSpec& linear, const Tensor& output,
                int64_t each) const;

  BufferPool::Loan zeros(int64_t rows, int64_t columns) const;

  Backend& backend_;
  BufferPool& pool_;
  const StepRows& rows_;
};

}  // namespace bitlens
