#include "backends/cuda/launch_queue.h"

#include <algorithm>
#include <utility>

#include "backends/cuda/status.h"

namespace bitlens::BITLENS_CUDA {
namespace {

/// Fewer launches gain nothing from a graph.
constexpr size_t kLeastNodes = 4;
constexpr size_t kMostGraphs = 64;

}  // namespace

void LaunchQueue::add(const gpu::Launch& launch) {
  const auto [function, threads] = entry_of(launch.kernel, launch.dtype);
  waiting_.push_back({function, threads, launch.blocks, launch.multiply_adds, {}});
  std::ranges::copy(launch.job, waiting_.back().job.begin());
}

/// CUDA copies the job before `use` returns.
template <class Use>
void LaunchQueue::with_parameters(const Call& call, const Use& use) {
  void* arguments[] = {const_cast<std::byte*>(call.job.data())};
  cudaKernelNodeParams parameters{};
  parameters.func = const_cast<void*>(call.function);
  parameters.gridDim = dim3(call.blocks);
  parameters.blockDim = dim3(call.threads);
  parameters.kernelParams = arguments;
  check(use(parameters), "start a kernel");
}

LaunchQueue::Graph LaunchQueue::build(const std::vector<Call>& calls) {
  Graph graph{.calls = calls};
  cudaGraph_t definition = nullptr;
  check(cudaGraphCreate(&definition, 0), "make a graph");
  graph.definition.reset(definition, cudaGraphDestroy);
  for (const Call& call : calls) {
    const cudaGraphNode_t* before = graph.nodes.empty() ? nullptr : &graph.nodes.back();
    cudaGraphNode_t node = nullptr;
    with_parameters(call, [&](const cudaKernelNodeParams& parameters) {
      return cudaGraphAddKernelNode(&node, definition, before, before != nullptr ? 1 : 0,
                                    &parameters);
    });
    graph.nodes.push_back(node);
  }
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiateWithFlags(&executable, definition, 0), "prepare a graph");
  graph.executable.reset(executable, cudaGraphExecDestroy);
  return graph;
}

LaunchQueue::Graph* LaunchQueue::graph_for(const std::vector<Call>& calls) {
  if (calls.size() < kLeastNodes) return nullptr;
  if (graphs_.size() > kMostGraphs) {
    graphs_.erase(std::ranges::min_element(
        graphs_, {}, [](const auto& entry) { return entry.second.last_use; }));
  }
  std::vector<const void*> kernels(calls.size());
  std::ranges::transform(calls, kernels.begin(), &Call::function);
  const auto [place, is_new] = graphs_.try_emplace(std::move(kernels));
  Graph& graph = place->second;
  try {
    if (!is_new && !graph.executable) graph = build(calls);
  } catch (const Error&) {
    cudaGetLastError();  // A full GPU may have no room for a graph, and still run its kernels.
  }
  graph.last_use = submissions_.count;
  return graph.executable ? &graph : nullptr;
}

void LaunchQueue::submit(cudaStream_t stream) {
  std::vector<Call> calls = std::exchange(waiting_, {});
  waiting_.reserve(calls.size());
  Graph* graph = graph_for(calls);
  if (graph == nullptr) {
    for (const Call& call : calls) {
      with_parameters(call, [&](const cudaKernelNodeParams& kernel) {
        return cudaLaunchKernel(call.function, kernel.gridDim, kernel.blockDim, kernel.kernelParams,
                                0, stream);
      });
      count({&call, 1});
    }
    return;
  }
  // Setting a node does not affect a launch of the graph that is still running.
  for (size_t index = 0; index < calls.size(); ++index) {
    if (calls[index] == graph->calls[index]) continue;
    with_parameters(calls[index], [&](const cudaKernelNodeParams& parameters) {
      return cudaGraphExecKernelNodeSetParams(graph->executable.get(), graph->nodes[index],
                                              &parameters);
    });
    graph->calls[index] = calls[index];
  }
  check(cudaGraphLaunch(graph->executable.get(), stream), "start a graph");
  count(calls);
}

void LaunchQueue::count(std::span<const Call> calls) {
  int64_t multiply_adds = 0;
  for (const Call& call : calls) multiply_adds += call.multiply_adds;
  submissions_.add(std::ssize(calls), multiply_adds);
}

}  // namespace bitlens::BITLENS_CUDA
