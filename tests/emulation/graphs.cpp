// Kernel launches, alone and in graphs that are chains.

#include <cuda_runtime.h>

#include <list>
#include <map>

inline namespace emulated_runtime {

struct Node {
  explicit Node(const cudaKernelNodeParams& parameters)
      : grid(parameters.gridDim),
        block(parameters.blockDim),
        thread((*static_cast<const Binder*>(parameters.func))(parameters.kernelParams[0])) {}

  dim3 grid;
  dim3 block;
  std::function<void()> thread;
};

struct Graph {
  std::list<Node> nodes;
  std::map<const Node*, Node*> copies;  ///< In an executable graph, of its definition's nodes.
};

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             size_t /*shared_bytes*/, cudaStream_t stream) {
  return enqueue_grid(stream, grid, block, (*static_cast<const Binder*>(function))(arguments[0]));
}

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned /*flags*/) {
  *graph = new Graph;
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

/// A node that does not follow the last one could run beside it, and is refused.
cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* dependencies, size_t count,
                                   const cudaKernelNodeParams* parameters) {
  if (graph->nodes.empty() ? count != 0 : count != 1 || *dependencies != &graph->nodes.back())
    return cudaErrorInvalidValue;
  *node = &graph->nodes.emplace_back(*parameters);
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          uint64_t /*flags*/) {
  Graph& copy = *(*executable = new Graph);
  for (const Node& node : graph->nodes) copy.copies[&node] = &copy.nodes.emplace_back(node);
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return cudaGraphDestroy(executable);
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* parameters) {
  if (!executable->copies.contains(node)) return cudaErrorInvalidValue;
  *executable->copies[node] = Node(*parameters);
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  for (const Node& node : executable->nodes) {
    const cudaError_t status = enqueue_grid(stream, node.grid, node.block, node.thread);
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

}  // namespace emulated_runtime
