// Every kernel, written once in what CUDA C++ and GLSL have in common: no pointers, references or
// overloads. A dialect (cuda/dialect.h, vulkan/dialect.glsl) comes first, and gives memory access,
// thread indices, barriers and a reduction over a group. Whole blocks must reach every barrier and
// reduction together. FOR_EACH_DTYPE compiles a kernel once for each value of kDtype.

// clang-format off
#include "backends/gpu/kernels/common.h"
#include "backends/gpu/kernels/runs.h"
#include "backends/gpu/kernels/elements.h"
#include "backends/gpu/kernels/decoding.h"
#include "backends/gpu/kernels/vector_product.h"
#include "backends/gpu/kernels/experts.h"
#include "backends/gpu/kernels/recurrences.h"
#include "backends/gpu/kernels/cache.h"
#include "backends/gpu/kernels/attention.h"
// clang-format on
