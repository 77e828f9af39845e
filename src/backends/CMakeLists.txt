bitlens_layer(backends FOLDERS cpu gpu USES bitlens_encodings)
bitlens_vectorize(cpu/panel_packing.cpp)

# The arguments of bitlens_kernels() for each instruction set.
set(scalar 16 FLAGS -DBITLENS_PLAIN_KERNELS)
set(avx2 32 FLAGS ${BITLENS_AVX2_FLAGS})
set(avx_vnni 32 EXTENDS avx2 OWN INTEGER FLAGS ${BITLENS_AVX2_FLAGS} -mavxvnni)
set(avx512 64 FLAGS ${BITLENS_AVX512_FLAGS})
set(avx512_vnni 64 EXTENDS avx512 OWN INTEGER FLAGS ${BITLENS_AVX512_FLAGS} -mavx512vnni)
set(avx512_bf16 64 EXTENDS avx512_vnni OWN FLOAT
                FLAGS ${BITLENS_AVX512_FLAGS} -mavx512vnni -mavx512bf16)
set(neon 16 FLAGS -march=armv8.2-a+dotprod)

# One binary holds several instruction sets, and dispatch.cpp picks one at run time.
foreach(isa ${BITLENS_INSTRUCTION_SETS})
  bitlens_kernels(${isa} ${${isa}})
  target_sources(bitlens_backends PRIVATE $<TARGET_OBJECTS:bitlens_kernels_${isa}>)
  string(APPEND declarations "namespace ${isa} { extern const Kernels kKernels; }\n")
  string(APPEND tables "&${isa}::kKernels, ")
endforeach()
file(CONFIGURE OUTPUT built_kernels.inc
     CONTENT "${declarations}const Kernels* const kBuiltKernels[] = {${tables}};\n")
set_property(SOURCE cpu/dispatch.cpp PROPERTY INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

# A GPU is built in if its compiler is there. Only devices.cpp is told, so that builds with and
# without it share their other objects.
set_property(SOURCE devices.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
if(BITLENS_WITH_CUDA)
  find_package(CUDAToolkit 12 QUIET)
endif()
if(BITLENS_WITH_CUDA AND CUDAToolkit_NVCC_EXECUTABLE AND TARGET CUDA::cublas)
  include(${PROJECT_SOURCE_DIR}/cmake/try_nvcc.cmake)
endif()
if(nvcc_host_flags)
  add_subdirectory(cuda)
  target_link_libraries(bitlens_backends PUBLIC bitlens_cuda)
  set_property(SOURCE devices.cpp APPEND PROPERTY COMPILE_DEFINITIONS BITLENS_CUDA=cuda)
endif()

find_program(BITLENS_GLSLC glslc)
find_path(BITLENS_VULKAN_HEADERS vulkan/vulkan.h)
if(BITLENS_WITH_VULKAN AND BITLENS_GLSLC AND BITLENS_VULKAN_HEADERS)
  add_subdirectory(vulkan)
  target_link_libraries(bitlens_backends PUBLIC bitlens_vulkan)
  set_property(SOURCE devices.cpp APPEND PROPERTY COMPILE_DEFINITIONS BITLENS_VULKAN)
endif()
