#pragma once

#include <cuda_runtime.h>

#include <array>
#include <map>
#include <vector>

#include "backends/cuda/launch.h"

namespace bitlens::BITLENS_CUDA {

/// Collects launches, and submits them together. A sequence of kernels that comes a second time, as
/// each token's does, becomes one CUDA graph, in which only the arguments that changed are set.
class LaunchQueue {
 public:
  void add(const gpu::Launch& launch);
  size_t size() const { return waiting_.size(); }

  /// The stream's GPU must be the current one.
  void submit(cudaStream_t stream);

  const gpu::Submissions& submissions() const { return submissions_; }

 private:
  struct Call {
    bool operator==(const Call&) const = default;

    const void* function;
    int threads;
    int blocks;
    int64_t multiply_adds;
    alignas(8) std::array<std::byte, gpu::kMostJobBytes> job;
  };

  /// Empty until its kernels come again.
  struct Graph {
    std::shared_ptr<std::remove_pointer_t<cudaGraph_t>> definition;  ///< It owns the nodes.
    std::shared_ptr<std::remove_pointer_t<cudaGraphExec_t>> executable;
    std::vector<cudaGraphNode_t> nodes;
    std::vector<Call> calls;  ///< As each node is set.
    int64_t last_use = 0;
  };

  template <class Use>
  static void with_parameters(const Call& call, const Use& use);
  static Graph build(const std::vector<Call>& calls);

  /// Null if these are to be launched one by one.
  Graph* graph_for(const std::vector<Call>& calls);
  void count(std::span<const Call> calls);

  std::vector<Call> waiting_;
  std::map<std::vector<const void*>, Graph> graphs_;
  gpu::Submissions submissions_;
};

}  // namespace bitlens::BITLENS_CUDA
