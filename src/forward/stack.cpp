#include "forward/stack.h"

#include "model/inventory.h"

namespace bitlens {
namespace {

/// Where hooks see a branch's norm: nowhere, if they see it on each head's own input instead.
NormPoints points_of_norm(const Ops& ops, const Branch& branch) {
  const bool splits = ops.options().split_qkv_input || ops.options().attn_in;
  if (splits && !branch.block.head_inputs().empty()) return {};
  return branch.block.names().norm_points;
}

/// What `branch` reads, given `input` with the residual. A parallel branch is given all that
/// `leader`, the last branch that is not parallel, has read.
BlockInput read_branch_input(Ops& ops, const Branch& branch, const Branch& leader,
                             BlockInput input) {
  const HookPoint& own_copy = branch.block.names().input;
  if (branch.is_parallel && !branch.norm && !ops.is_hooked(own_copy)) return input;
  ops.hook(own_copy, input.residual);
  const Branch& owner = branch.norm ? branch : leader;
  input.norm = pointer_to(owner.norm);
  input.normalized = owner.norm
                         ? ops.normalize(input.residual, *owner.norm, points_of_norm(ops, owner))
                         : input.residual;
  return input;
}

Value run_layer(Ops& ops, const LayerSpec& layer, Value residual, const Value& side_input) {
  const std::vector<Branch>& branches = layer.branches;
  const Branch* leader = nullptr;
  BlockInput shared;  // What the leader read, while a parallel branch still needs it.
  for (size_t index = 0; index < branches.size(); ++index) {
    const Branch& branch = branches[index];
    const BranchNames& names = branch.block.names();
    Value output;
    if (branch.is_parallel && leader != nullptr) {
      output = branch.block.run(ops, read_branch_input(ops, branch, *leader, shared));
    } else {
      leader = &branch;
      if (index > 0) ops.hook(names.residual, residual);
      shared =
          read_branch_input(ops, branch, branch, {.residual = residual, .side_input = side_input});
      output = branch.block.run(ops, shared);
      shared.residual = residual;  // An edit of the leader's own copy goes no further.
    }
    // With no other copy of the residual left, the sum can take its memory.
    if (index + 1 == branches.size() || !branches[index + 1].is_parallel) shared = {};

    if (branch.post_norm) {
      output = ops.normalize(std::move(output), *branch.post_norm, names.post_norm_points,
                             Precision::residual);
    }
    if (branch.factor != 1) output = ops.scale(std::move(output), branch.factor);
    ops.hook(names.output, output);
    residual = ops.add(std::move(residual), output);
    if (branch.sum_norm)
      residual = ops.normalize(std::move(residual), *branch.sum_norm, names.norm_points,
                               Precision::residual);
  }
  if (layer.output_scale)
    residual = ops.scale(std::move(residual), ops.scalar(*layer.output_scale));
  return residual;
}

}  // namespace

Value run_stack(Ops& ops, const StackSpec& stack, int64_t first, int64_t stop, Value residual,
                const Value& side_input) {
  for (int64_t layer = first; layer < stop; ++layer) {
    ops.enter_layer(layer);
    ops.hook(kResidPrePoint, residual);
    residual = run_layer(ops, stack.layers[layer], std::move(residual), side_input);
    residual = ops.steer(std::move(residual), layer + 1);
    ops.hook(kResidPostPoint, residual);
  }
  ops.enter_layer(kNoLayer);
  return residual;
}

}  // namespace bitlens
