# src/backends/cuda as it is, compiled for the CPU over the headers in include/.
set(cuda ${PROJECT_SOURCE_DIR}/src/backends/cuda)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(bitlens_emulated_cuda STATIC ${sources} ${cuda}/cuda_device.cpp ${cuda}/launch.cu
            ${cuda}/launch_queue.cpp)
bitlens_configure(bitlens_emulated_cuda)
target_include_directories(bitlens_emulated_cuda PUBLIC include PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(bitlens_emulated_cuda PRIVATE BITLENS_CUDA=emulated_cuda)
# A fortified longjmp refuses to change stacks.
target_compile_options(bitlens_emulated_cuda PRIVATE -U_FORTIFY_SOURCE -fno-strict-aliasing
                                                     -ftls-model=initial-exec)
target_link_libraries(bitlens_emulated_cuda PUBLIC bitlens_base)
# A GPU faults on a misaligned load, and this does too.
set_source_files_properties(${cuda}/launch.cu PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
                            "-fsanitize=alignment;-fsanitize-undefined-trap-on-error")

# The command, with that as its --device cuda.
add_executable(bitlens_emulated command/emulated_device.cpp)
bitlens_configure(bitlens_emulated)
target_compile_definitions(bitlens_emulated PRIVATE BITLENS_CUDA=emulated_cuda)
target_link_libraries(bitlens_emulated PRIVATE bitlens_commands bitlens_emulated_cuda)
set_target_properties(bitlens_emulated PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
