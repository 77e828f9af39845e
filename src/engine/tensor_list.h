#pragma once

#include "bitlens/inspect.h"
#include "checkpoint/checkpoint.h"

namespace bitlens {

/// A checkpoint's tensors as the public API shows them.
inline std::vector<TensorInfo> list_tensors(const Checkpoint& checkpoint) {
  std::vector<TensorInfo> tensors;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    tensors.push_back({tensor.name, tensor.shape, tensor.encoding, tensor.bytes});
  }
  return tensors;
}

}  // namespace bitlens
