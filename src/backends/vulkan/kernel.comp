#version 450

// The shader of the kernel KERNEL, whose argument is a JOB. The compiler drops the other kernels.

#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_shader_subgroup_shuffle : require

// SignedZeroInfNanPreserve for 32 bits. Masks are −∞, and an overflow must show as one or as NaN.
spirv_execution_mode(capabilities = [4466], 4461, 32);

#define Address uint64_t

// Some jobs are larger than the 128 bytes that every device can push.
layout(push_constant) uniform Dispatch {
  Address job;
  int first_block;
  int end_block;
} dispatch;

#include "backends/gpu/kernels/jobs.h"
#include "backends/vulkan/dialect.glsl"
#include "backends/gpu/kernels/kernels.h"
#include "backends/vulkan/matrix_product.glsl"

layout(buffer_reference, std430, buffer_reference_align = 8) readonly buffer JobAt { JOB value; };

void main() {
  if (block_index() < dispatch.end_block) KERNEL(JobAt(dispatch.job).value);
}
