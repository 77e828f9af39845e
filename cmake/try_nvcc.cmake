# Sets nvcc_host_flags if nvcc can compile with this build's C++ compiler, or else with its own
# choice. A toolkit that cannot, such as one that is older than the compiler, is left out.

set(probe ${CMAKE_CURRENT_BINARY_DIR}/nvcc_probe)
file(WRITE ${probe}.cu "#include <cuda_fp16.h>\n#include <memory>\n#include <span>\n#include <string>\n"
                       "__global__ void probe() {}\n")
foreach(compiler -ccbin=${CMAKE_CXX_COMPILER} "")
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 ${compiler} -arch=sm_75
                          -c ${probe}.cu -o ${probe}.o
                  RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE problem)
  if(status EQUAL 0)
    set(nvcc_host_flags -std=c++20 ${compiler})
    return()
  endif()
endforeach()
message(WARNING "bitlens is built without CUDA, as ${CUDAToolkit_NVCC_EXECUTABLE} cannot compile:\n${problem}")
