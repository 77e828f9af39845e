#include "model/tensor_pool.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/containers/shapes.h"
#include "checkpoint/expert_stacks.h"

namespace bitlens {
namespace {

std::vector<int64_t> without_ones(std::vector<int64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

/// GPTQ tools give every module a bias, of zeros if it had none.
bool is_empty_bias(const StoredTensor& tensor) {
  if (!tensor.name.ends_with(".bias") || !tensor.matrix || tensor.shape.size() != 1) return false;
  return std::ranges::all_of(tensor.matrix->decode(), [](float value) { return value == 0; });
}

}  // namespace

std::string replace_synonyms(std::string_view name, const TensorRules& rules) {
  const size_t dot = name.find('.');
  const auto synonym = rules.synonyms.find(name.substr(0, dot));
  const std::string first =
      synonym != rules.synonyms.end() ? synonym->second : std::string(name.substr(0, dot));
  return dot == std::string_view::npos
             ? first
             : first + "." + replace_synonyms(name.substr(dot + 1), rules);
}

TensorPool::TensorPool(TensorRules rules, const Checkpoint& checkpoint)
    : rules_(std::move(rules)), is_gguf_(checkpoint.naming == Checkpoint::Naming::gguf) {
  constexpr size_t kLongestName = 512;
  int64_t skipped = 0;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (name.size() > kLongestName) fail("a tensor has a name of {} bytes", name.size());
    const auto starts_name = [whole = std::string_view(name)](const std::string& start) {
      return whole.starts_with(start);
    };
    if (std::ranges::any_of(rules_.ignored_prefixes, starts_name)) continue;
    if (checkpoint.encoder_prefixes.contains(std::string_view(name).substr(0, name.find('.')))) {
      ++skipped;
    } else if (const auto [place, is_new] =
                   tensors_.emplace(replace_synonyms(name, rules_), tensor);
               !is_new) {
      fail("tensors {} and {} name one weight", tensor.name, place->second.name);
    }
  }
  if (skipped > 0)
    log(LogLevel::info, "skipping {} vision and audio tensors until a picture comes", skipped);
  unstack_experts(tensors_);
}

const StoredTensor* TensorPool::find(const ModuleName& name, std::string_view suffix) const {
  auto found = tensors_.find(own_name(name) + std::string(suffix));
  if (found == tensors_.end() && suffix == ".weight") found = tensors_.find(own_name(name));
  return found != tensors_.end() ? &found->second : nullptr;
}

StoredMatrixPtr TensorPool::take(const ModuleName& name, std::string_view suffix,
                                 const std::vector<int64_t>& shape) {
  const StoredTensor* tensor = find(name, suffix);
  if (tensor == nullptr)
    fail("tensor {}{} is missing; expected {}", own_name(name), suffix, shape_text(shape));
  if (!tensor->matrix) fail("tensor {}: {}", tensor->name, tensor->problem);
  if (without_ones(tensor->shape) != without_ones(shape)) {
    fail("tensor {}: expected {}, found {}", tensor->name, shape_text(shape),
         shape_text(tensor->shape));
  }
  taken_.insert(tensor);
  return tensor->matrix;
}

void TensorPool::check_all_taken() const {
  for (const auto& entry : tensors_) {
    const std::string& name = entry.first;
    const StoredTensor& tensor = entry.second;
    const auto ends_name = [&](const std::string& ending) { return name.ends_with(ending); };
    if (taken_.contains(&tensor) || std::ranges::any_of(rules_.ignored_tensors, ends_name) ||
        is_empty_bias(tensor)) {
      continue;
    }
    fail("tensor {} {} is not part of a {} model with these settings", tensor.name,
         shape_text(tensor.shape), rules_.family);
  }
}

}  // namespace bitlens
