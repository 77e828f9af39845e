#pragma once

#include "backends/backend.h"
#include "backends/cpu/kernels.h"

namespace bitlens::cpu {

/// The CPU back end on the given kernels. 0 threads means usable_cpus().
std::unique_ptr<Backend> make_backend(const Kernels& kernels, int threads, Math math);

}  // namespace bitlens::cpu
