# How every target of the project is compiled.

find_program(BITLENS_CCACHE ccache)
if(BITLENS_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Checkouts in different folders share one cache: paths are relative, and the folder is not
  # hashed even under -g, which the sanitizers' builds use. Nor is the locale, which Python sets
  # for the package's build where there is none. Precompiled headers need the other four settings.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
      CCACHE_SLOPPINESS=locale,pch_defines,time_macros,include_file_mtime,include_file_ctime
      ${BITLENS_CCACHE})
endif()

function(bitlens_configure target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include
                                               ${PROJECT_SOURCE_DIR}/src)
  # A contracted multiply-add rounds differently, and would make bits depend on the tile's shape.
  target_compile_options(${target} PRIVATE -ffp-contract=off -Wall -Wextra -Wshadow
                                           -Wno-missing-field-initializers)
  if(BITLENS_WARNINGS_AS_ERRORS)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
endfunction()

# bitlens_precompile(TARGET [header...]) precompiles the standard library, fmt and the headers that
# are named, for other targets to reuse.
function(bitlens_precompile target)
  file(CONFIGURE OUTPUT ${target}.cpp CONTENT "")
  add_library(${target} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp)
  bitlens_configure(${target})
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
  target_link_libraries(${target} PRIVATE fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
  target_precompile_headers(${target} PRIVATE
    <algorithm> <array> <atomic> <charconv> <chrono> <cmath> <condition_variable> <deque>
    <filesystem> <fstream> <functional> <map> <memory> <mutex> <numeric> <optional> <random> <ranges>
    <set> <span> <sstream> <string> <thread> <unordered_map> <variant> <vector> <fmt/format.h> ${ARGN})
endfunction()

bitlens_precompile(bitlens_headers)

# bitlens_library(TARGET TYPE [FOLDERS folder...] [USES library...]) makes a library from the sources
# in the current folder and in those below it that are named. They may include headers only from
# base and the libraries in USES, which tools/check_layers.py checks.
function(bitlens_library target type)
  cmake_parse_arguments(PARSE_ARGV 2 library "" "" "FOLDERS;USES")
  list(TRANSFORM library_FOLDERS APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp ${library_FOLDERS})
  add_library(${target} ${type} ${sources})
  bitlens_configure(${target})
  target_precompile_headers(${target} REUSE_FROM bitlens_headers)
  target_link_libraries(${target} PUBLIC ${library_USES})
endfunction()

# bitlens_layer(NAME [FOLDERS folder...] [USES library...]) makes bitlens_NAME, one of the static
# libraries that are installed.
function(bitlens_layer name)
  bitlens_library(bitlens_${name} STATIC ${ARGN})
  set_property(GLOBAL APPEND PROPERTY BITLENS_LAYERS bitlens_${name})
endfunction()

# bitlens_vectorize(source...) compiles those sources at -O3, for loops that -O2 leaves scalar.
function(bitlens_vectorize)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
endfunction()
