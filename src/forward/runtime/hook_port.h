#pragma once

#include "forward/runtime/hook_set.h"
#include "forward/runtime/value_store.h"

namespace bitlens {

/// Hands activations to hooks as f32 on the host, and takes their edits back. The segments of a
/// step with hooks all have one shape and one position.
class HookPort {
 public:
  HookPort(const ResidentModel& model, ValueStore& values, const StepRows& rows)
      : model_(model), values_(values), rows_(rows) {}

  HookSet hooks;
  int64_t layer = kNoLayer;
  int64_t first_position = 0;      ///< Of the first row that hooks are shown.
  bool has_sequence_axis = false;  ///< In the shapes that hooks are shown.

  bool is_hooked(const HookPoint& point) const {
    return !hooks.empty() && hooks.any_at(layer, point.name);
  }
  bool is_edited(const HookPoint& point) const { return hooks.edits({layer, point.name}); }

  /// Replaces `x` by what the hooks of `point` leave.
  void offer(const HookPoint& point, Value& x);

  /// Lets the hooks of `point` edit a tensor in place, which they see in the given shape.
  void offer(const HookPoint& point, const Tensor& tensor, std::vector<int64_t> shape,
             int64_t expert = 0);

  /// A tensor's values on the host.
  Array fetch(const Tensor& tensor, std::vector<int64_t> shape = {});

  /// A value on the host, with no copy if it is shareable.
  Array fetch(const Value& x, std::vector<int64_t> shape = {});

 private:
  std::vector<int64_t> shape_of(const HookPoint& point, const Value& x);

  ResidentModel model_;
  ValueStore& values_;
  const StepRows& rows_;
};

}  // namespace bitlens
