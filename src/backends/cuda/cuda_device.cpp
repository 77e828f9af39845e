#include "backends/cuda/cuda_device.h"

#include <functional>

#include "backends/cuda/cublas.h"
#include "backends/cuda/driver.h"
#include "backends/cuda/launch_queue.h"
#include "backends/cuda/status.h"

namespace bitlens::BITLENS_CUDA {
namespace {

cudaDataType type_of(const gpu::Rows& rows) {
  if (rows.dtype == gpu::kF32) return CUDA_R_32F;
  return rows.dtype == gpu::kF16 ? CUDA_R_16F : CUDA_R_16BF;
}

void* pointer_of(const gpu::Rows& rows) {
  return reinterpret_cast<void*>(rows.start);  // NOLINT(performance-no-int-to-ptr)
}

/// Any thread may call it, whichever GPU is current there.
class CudaDevice final : public gpu::Device {
 public:
  explicit CudaDevice(int number) : number_(number) {
    int count = 0;
    check(cudaGetDeviceCount(&count), "find a GPU");
    if (number >= count)
      fail("there is no cuda:{}, as CUDA numbers its GPUs up to {}", number, count - 1);
    check(cudaGetDeviceProperties(&properties_, number), "describe the GPU");
    if (properties_.major * 10 + properties_.minor < 75) {
      fail("{} has compute capability {}.{}; expected 7.5 or more", properties_.name,
           properties_.major, properties_.minor);
    }
    cublas_ = load_cublas();

    const CurrentGpu current(driver_, number_);
    check(current.status, "use the GPU");
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
    stream_.reset(stream, on_this_gpu(cudaStreamDestroy));
    cublasHandle_t handle = nullptr;
    check_cublas(cublas_.create(&handle));
    handle_.reset(handle, on_this_gpu(cublas_.destroy));
    check_cublas(cublas_.set_stream(handle, stream));
    size_t total_bytes = 0;
    check(cudaMemGetInfo(&free_bytes_, &total_bytes), "measure its memory");
  }

  ~CudaDevice() override {
    const CurrentGpu current(driver_, number_);
    queue_ = {};
  }

  std::string name() const override { return fmt::format("cuda ({})", properties_.name); }
  uint64_t memory_bytes() const override { return free_bytes_; }
  uint64_t largest_buffer() const override { return properties_.totalGlobalMem; }

  std::optional<gpu::Buffer> allocate(size_t bytes, bool is_shared) override {
    const CurrentGpu current(driver_, number_);
    void* memory = nullptr;
    const cudaError_t status =
        is_shared ? cudaHostAlloc(&memory, bytes, cudaHostAllocMapped) : cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();  // Or cuBLAS would take it for its own.
      return std::nullopt;
    }
    check(status, "allocate memory");
    const std::shared_ptr<void> owner(memory, on_this_gpu(is_shared ? cudaFreeHost : cudaFree));
    void* on_device = memory;
    if (is_shared) check(cudaHostGetDevicePointer(&on_device, memory, 0), "map memory");
    return gpu::Buffer{reinterpret_cast<uintptr_t>(on_device),
                       is_shared ? static_cast<std::byte*>(memory) : nullptr, owner};
  }

  void launch(const gpu::Launch& launch) override {
    constexpr size_t kMostWaiting = 4096;  // More than a token of any model has.
    queue_.add(launch);
    if (queue_.size() < kMostWaiting) return;
    const CurrentGpu current(driver_, number_);
    queue_.submit(stream_.get());
  }

  bool has_native_kernels() const override { return properties_.major >= 8; }

  /// Tensor cores take bf16 from compute capability 8.0 on.
  bool multiplies(DType dtype) const override {
    return dtype != DType::bf16 || properties_.major >= 8;
  }

  /// cuBLAS is column-major, and so sees each matrix transposed: sumsᵀ = (weightsᵀ)ᵀ · fromᵀ.
  void multiply(const gpu::ProductJob& job, Math math) override {
    const CurrentGpu current(driver_, number_);
    queue_.submit(stream_.get());
    const bool takes_tf32 =
        math == Math::fast && job.from.dtype == gpu::kF32 && properties_.major >= 8;
    const float one = 1;
    const float kept = job.accumulates != 0 ? 1 : 0;
    check_cublas(cublas_.gemm(
        handle_.get(), CUBLAS_OP_T, CUBLAS_OP_N, job.rows, job.tokens, job.columns, &one,
        pointer_of(job.weights), type_of(job.weights), job.weights.stride, pointer_of(job.from),
        type_of(job.from), job.from.stride, &kept, pointer_of(job.sums), CUDA_R_32F,
        job.sums.stride, takes_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
        CUBLAS_GEMM_DEFAULT));
  }

  void synchronize() override {
    const CurrentGpu current(driver_, number_);
    queue_.submit(stream_.get());
    check(cudaStreamSynchronize(stream_.get()), "finish its work");
  }

  gpu::Submissions submissions() const override { return queue_.submissions(); }

 private:
  /// A deleter for any thread, which may outlive the device.
  template <class Status, class Handle>
  std::function<void(Handle)> on_this_gpu(Status (*destroy)(Handle)) const {
    return [driver = driver_, number = number_, destroy](Handle handle) {
      const CurrentGpu current(driver, number);
      destroy(handle);
    };
  }

  void check_cublas(cublasStatus_t status) const {
    if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLAS failed: {}", cublas_.describe(status));
  }

  Driver driver_ = load_driver();
  int number_;
  size_t free_bytes_ = 0;
  cudaDeviceProp properties_{};
  Cublas cublas_{};
  std::shared_ptr<std::remove_pointer_t<cudaStream_t>> stream_;
  std::shared_ptr<std::remove_pointer_t<cublasHandle_t>> handle_;
  LaunchQueue queue_;
};

}  // namespace

std::unique_ptr<gpu::Device> open_device(std::optional<int> number) {
  return std::make_unique<CudaDevice>(number.value_or(0));
}

}  // namespace bitlens::BITLENS_CUDA
