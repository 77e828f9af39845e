#include "base/os/openmp.h"

#include <dlfcn.h>

#include <utility>

namespace bitlens {
namespace {

thread_local int lent_threads = 0;

}  // namespace

OpenMpLoan::OpenMpLoan(int threads) : outer_threads_(std::exchange(lent_threads, threads)) {}

OpenMpLoan::~OpenMpLoan() { lent_threads = outer_threads_; }

bool OpenMpLoan::run(int threads, void (*work)(void* context), void* context) {
  if (threads > lent_threads) return false;
  // GCC compiles `#pragma omp parallel` to this call, and LLVM's library has it too.
  using Parallel = void (*)(void (*work)(void*), void* context, unsigned threads, unsigned flags);
  static const auto parallel = reinterpret_cast<Parallel>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
  if (parallel == nullptr) return false;
  parallel(work, context, threads, 0);
  return true;
}

}  // namespace bitlens
