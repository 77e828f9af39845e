#include "checkpoint/expert_stacks.h"

#include "base/error.h"
#include "checkpoint/containers/shapes.h"
#include "encodings/dense.h"

namespace bitlens {
namespace {

/// How the name of a stack ends, and what takes the place of that for expert {}.
struct StackSpelling {
  std::string_view ending;
  std::vector<std::string_view> planes;  ///< Two, for gate and up in one matrix.
};

const std::vector<StackSpelling>& stack_spellings() {
  constexpr std::string_view kGate = "experts.{}.gate_proj.weight";
  constexpr std::string_view kUp = "experts.{}.up_proj.weight";
  constexpr std::string_view kDown = "experts.{}.down_proj.weight";
  static const std::vector<StackSpelling> spellings = {
      {"switch_mlp.gate_proj.weight", {kGate}},
      {"switch_mlp.up_proj.weight", {kUp}},
      {"switch_mlp.down_proj.weight", {kDown}},
      {"experts.switch_glu.gate_proj.weight", {kGate}},
      {"experts.switch_glu.up_proj.weight", {kUp}},
      {"experts.switch_glu.down_proj.weight", {kDown}},
      {"experts.gate_proj.weight", {kGate}},
      {"experts.up_proj.weight", {kUp}},
      {"experts.down_proj.weight", {kDown}},
      {"experts.gate_proj.bias", {"experts.{}.gate_proj.bias"}},
      {"experts.up_proj.bias", {"experts.{}.up_proj.bias"}},
      {"experts.down_proj.bias", {"experts.{}.down_proj.bias"}},
      {"ffn_gate_exps.bias", {"ffn_gate.{}.bias"}},
      {"ffn_up_exps.bias", {"ffn_up.{}.bias"}},
      {"ffn_down_exps.bias", {"ffn_down.{}.bias"}},
      {"experts.gate_up_proj", {kGate, kUp}},
      {"experts.up_proj", {kUp}},
      {"experts.down_proj", {kDown}},
      {"input_linear.weight", {kGate, kUp}},
      {"output_linear.weight", {kDown}},
      {"ffn_gate_exps.weight", {"ffn_gate.{}.weight"}},
      {"ffn_up_exps.weight", {"ffn_up.{}.weight"}},
      {"ffn_down_exps.weight", {"ffn_down.{}.weight"}},
      {"ffn_gate_up_exps.weight", {"ffn_gate.{}.weight", "ffn_up.{}.weight"}},
  };
  return spellings;
}

/// Whether a block's stacks are `[experts, in, out]`. Either of its two may be square, never both.
bool is_transposed(const std::string& block, const StoredTensors& tensors) {
  const auto gate_up = tensors.find(block + "experts.gate_up_proj");
  const auto down = tensors.find(block + "experts.down_proj");
  if (gate_up == tensors.end() || down == tensors.end()) return false;
  const std::vector<int64_t>& first = gate_up->second.shape;
  const std::vector<int64_t>& second = down->second.shape;
  return first.size() == 3 && second.size() == 3 && first[1] == second[2] &&
         first[2] == 2 * second[1];
}

void unstack(const StoredTensor& stack, const std::string& block, const StackSpelling& spelling,
             bool transposed, StoredTensors& parts) {
  if (!stack.matrix) fail("tensor {}: {}", stack.name, stack.problem);
  const int64_t planes = std::ssize(spelling.planes);
  const int64_t stored_rows = stack.shape[1];
  const int64_t rows = stack.shape.size() == 2 ? 1 : stack.shape[transposed ? 2 : 1];
  if (rows % planes != 0)
    fail("tensor {}: its {} rows cannot be half gate and half up", stack.name, rows);
  for (int64_t expert = 0; expert < stack.shape[0]; ++expert) {
    const StoredMatrixPtr whole =
        transposed ? transpose_dense(*stack.matrix, expert * stored_rows, stored_rows)
                   : slice_rows(stack.matrix, expert * rows, rows);
    for (int64_t plane = 0; plane < planes; ++plane) {
      const std::string name = block + fmt::format(fmt::runtime(spelling.planes[plane]), expert);
      parts[name] = stack.with_matrix(slice_rows(whole, plane * rows / planes, rows / planes));
    }
  }
}

}  // namespace

void unstack_experts(StoredTensors& tensors) {
  constexpr int64_t kMostExperts = 4096;
  StoredTensors parts;
  std::vector<std::string> stacks;
  for (const auto& [name, tensor] : tensors) {
    for (const StackSpelling& spelling : stack_spellings()) {
      const size_t rank = spelling.ending.ends_with(".bias") ? 2 : 3;
      if (!name.ends_with(spelling.ending) || tensor.shape.size() != rank ||
          tensor.shape[0] > kMostExperts)
        continue;
      const std::string block = name.substr(0, name.size() - spelling.ending.size());
      unstack(tensor, block, spelling, rank == 3 && is_transposed(block, tensors), parts);
      stacks.push_back(name);
      check_tensor_count(parts.size());
    }
  }
  for (const std::string& name : stacks) tensors.erase(name);
  tensors.merge(parts);
  if (!parts.empty()) fail("{} is stored twice", parts.begin()->first);
}

}  // namespace bitlens
