find_package(benchmark REQUIRED)

add_executable(bitlens_kernel_bench kernels.cpp)
bitlens_configure(bitlens_kernel_bench)
target_include_directories(bitlens_kernel_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(bitlens_kernel_bench PRIVATE bitlens_backends benchmark::benchmark)
