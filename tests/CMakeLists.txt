find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# With the compiler's default, programs can reuse the precompiled header of an object library.
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)

# Test code is slow to optimize and quick to run; the code under test keeps its own flags.
bitlens_precompile(bitlens_test_headers <gmock/gmock.h> <gtest/gtest.h>)
target_compile_options(bitlens_test_headers PRIVATE -O0)
target_link_libraries(bitlens_test_headers PRIVATE GTest::gmock)

add_library(bitlens_test_main OBJECT support/main.cpp)
bitlens_configure(bitlens_test_main)
target_include_directories(bitlens_test_main PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(bitlens_test_main PRIVATE -O0)
target_precompile_headers(bitlens_test_main REUSE_FROM bitlens_test_headers)
target_link_libraries(bitlens_test_main PUBLIC bitlens_base GTest::gmock)

# bitlens_tests(NAME [USES library...]) makes NAME_tests from the sources in the current folder.
function(bitlens_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 suite "" "" USES)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_tests ${sources})
  bitlens_configure(${name}_tests)
  target_compile_definitions(${name}_tests
                             PRIVATE BITLENS_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
  target_compile_options(${name}_tests PRIVATE -O0)
  target_precompile_headers(${name}_tests REUSE_FROM bitlens_test_headers)
  target_link_libraries(${name}_tests PRIVATE ${suite_USES} bitlens_test_main)
  gtest_discover_tests(${name}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES FAIL_REGULAR_EXPRESSION "Validation (Error|Warning)")
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
