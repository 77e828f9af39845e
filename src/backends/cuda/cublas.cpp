#include "backends/cuda/cublas.h"

#include "base/error.h"
#include "base/os/shared_library.h"

namespace bitlens::BITLENS_CUDA {

// The name is overloaded, so the type is spelled out. This fails to compile if no overload has it.
static_assert(sizeof(static_cast<decltype(Cublas::gemm)>(&cublasGemmEx)) > 0);

Cublas load_cublas() {
  const std::string name = fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR);
  const SharedLibrary library({name, BITLENS_CUDA_LIBRARIES "/" + name});
  Cublas functions{};
  library.find("cublasCreate_v2", functions.create);
  library.find("cublasDestroy_v2", functions.destroy);
  library.find("cublasSetStream_v2", functions.set_stream);
  library.find("cublasGetStatusString", functions.describe);
  library.find("cublasGemmEx", functions.gemm);
  return functions;
}

}  // namespace bitlens::BITLENS_CUDA
