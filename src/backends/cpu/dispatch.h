#pragma once

#include <vector>

#include "backends/cpu/kernels.h"

namespace bitlens::cpu {

/// The kernels of every instruction set that this CPU and this build have, the plainest first.
std::vector<const Kernels*> usable_kernels();

/// The fastest of those that BITLENS_ISA allows.
const Kernels& best_kernels();

}  // namespace bitlens::cpu
