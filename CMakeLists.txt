cmake_minimum_required(VERSION 3.25)
project(bitlens VERSION 0.1.0 LANGUAGES NONE
        DESCRIPTION "Runs quantized language models exactly as stored")
include(cmake/dependencies.cmake)

option(BITLENS_BUILD_TESTS "Build the tests and the kernel benchmarks" OFF)
option(BITLENS_BUILD_PYTHON "Build the Python module; needs nanobind" OFF)
option(BITLENS_WITH_CUDA "Build for CUDA, if nvcc is found" ON)
option(BITLENS_WITH_VULKAN "Build for Vulkan, if glslc is found" ON)
option(BITLENS_WITH_SIMD "Build the kernels for each instruction set, not only the scalar ones" ON)
option(BITLENS_HOST_ONLY "Of those instruction sets, build only this machine's widest" OFF)
option(BITLENS_BUILD_FUZZERS "Build the fuzz targets as programs; needs Clang" OFF)
option(BITLENS_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Each library is one unit, since most of a small file's build goes to headers and templates that
# its neighbours use too.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

include(GNUInstallDirs)
include(cmake/layers.cmake)
include(cmake/instruction_sets.cmake)
include(cmake/kernels.cmake)

foreach(layer base encodings checkpoint hub tokenizer jinja chat grammar reply image backends
              model forward families recipes engine generate quantize compare server cli)
  add_subdirectory(src/${layer})
endforeach()
if(BITLENS_BUILD_PYTHON)
  add_subdirectory(python/bindings)
endif()
include(cmake/install.cmake)

if(BITLENS_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
if(BITLENS_BUILD_FUZZERS AND NOT BITLENS_BUILD_TESTS)
  add_subdirectory(tests/fuzz)
endif()
