#pragma once

#include <set>

#include "checkpoint/checkpoint.h"
#include "model/spec.h"

namespace bitlens {

/// A tensor's name in the words of a spec: see TensorRules::synonyms.
std::string replace_synonyms(std::string_view name, const TensorRules& rules);

/// A checkpoint's tensors, under the names that a spec has for them, and which have been taken.
class TensorPool {
 public:
  TensorPool(TensorRules rules, const Checkpoint& checkpoint);

  /// Null if there is none. A parameter that belongs to no module is found without ".weight".
  const StoredTensor* find(const ModuleName& name, std::string_view suffix) const;

  /// Throws unless the tensor is there and has this shape, dimensions of 1 aside.
  StoredMatrixPtr take(const ModuleName& name, std::string_view suffix,
                       const std::vector<int64_t>& shape);

  /// Throws for a tensor that was not taken, unless it can change nothing.
  void check_all_taken() const;

 private:
  const std::string& own_name(const ModuleName& name) const {
    return is_gguf_ ? name.gguf : name.transformers;
  }

  TensorRules rules_;
  bool is_gguf_;
  StoredTensors tensors_;
  std::set<const StoredTensor*> taken_;
};

}  // namespace bitlens
