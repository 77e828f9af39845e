# nvcc is called directly, so that CUDA is no language of the targets that users link.
set(flags ${nvcc_host_flags} -O2 --expt-relaxed-constexpr -Xcompiler=-fPIC -DBITLENS_CUDA=cuda -Xptxas=--warn-on-spills
          -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src)

# Code for one minor version runs on the later ones, so 80 also serves 86 and 89.
set(architectures 75 80 90)
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
  list(APPEND architectures 100 120)
endif()
foreach(architecture ${architectures})
  list(APPEND flags -gencode=arch=compute_${architecture},code=sm_${architecture})
endforeach()
list(APPEND flags -gencode=arch=compute_90,code=compute_90)  # For later GPUs to compile.

if(BITLENS_BUILD_TESTS OR BITLENS_WARNINGS_AS_ERRORS)
  list(APPEND flags --Werror=all-warnings -Xptxas=--warning-as-error,--warn-on-local-memory-usage)
endif()

set(object ${CMAKE_CURRENT_BINARY_DIR}/launch.o)
file(GLOB headers CONFIGURE_DEPENDS dialect.h launch.h ptx.h kernels/*.h ../gpu/device.h
     ../gpu/kernel_list.h ../gpu/native_jobs.h ../gpu/kernels/*.h)
add_custom_command(OUTPUT ${object}
                   COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${CUDAToolkit_NVCC_EXECUTABLE} ${flags}
                           -c ${CMAKE_CURRENT_SOURCE_DIR}/launch.cu -o ${object}
                   DEPENDS launch.cu ${headers} COMMENT "Building the CUDA kernels" VERBATIM)

# The static runtime looks for the driver only when it is first used.
get_target_property(runtime CUDA::cudart_static IMPORTED_LOCATION)
bitlens_layer(cuda USES bitlens_base ${runtime} rt)
target_sources(bitlens_cuda PRIVATE ${object})
target_include_directories(bitlens_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(bitlens_cuda PRIVATE BITLENS_CUDA=cuda
                                                BITLENS_CUDA_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")
