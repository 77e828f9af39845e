# Builds against an installed bitlens:
#   cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/examples
cmake_minimum_required(VERSION 3.25)
project(bitlens_examples LANGUAGES CXX)

find_package(bitlens REQUIRED)

foreach(example generate multiply)
  add_executable(${example} ${example}.cpp)
  target_compile_features(${example} PRIVATE cxx_std_20)
  target_link_libraries(${example} PRIVATE bitlens::bitlens)
endforeach()
