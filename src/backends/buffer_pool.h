#pragma once

#include <memory>
#include <vector>

#include "backends/backend.h"

namespace bitlens {

/// Lends a back end's memory to short-lived tensors, so that every layer reuses the same few
/// buffers. It must outlive its loans.
class BufferPool {
  struct Buffer;
  struct GiveBack {
    void operator()(Buffer* buffer) const { buffer->is_lent = false; }
  };

 public:
  /// A tensor whose memory goes back to the pool with it.
  struct Loan : Tensor {
    std::unique_ptr<Buffer, GiveBack> buffer;
  };

  explicit BufferPool(Backend& backend) : backend_(backend) {}

  /// A tensor that holds anything at first. Throws if it is larger than the machine's memory.
  Loan take(DType dtype, int64_t rows, int64_t columns);

 private:
  struct Buffer {
    Memory memory;
    size_t capacity = 0;
    bool is_lent = false;
  };

  Backend& backend_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
};

}  // namespace bitlens
