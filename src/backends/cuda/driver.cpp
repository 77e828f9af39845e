#include "backends/cuda/driver.h"

#include "base/error.h"
#include "base/os/shared_library.h"

namespace bitlens::BITLENS_CUDA {

Driver load_driver() {
  return with_context("there is no NVIDIA driver", [] {
    const SharedLibrary library({"libcuda.so.1"});
    Driver functions{};
    library.find("cuCtxGetCurrent", functions.get_context);
    library.find("cuCtxSetCurrent", functions.set_context);
    return functions;
  });
}

}  // namespace bitlens::BITLENS_CUDA
