find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# bitlens_tests(NAME [USES library...]) makes NAME_tests from the sources in the current folder.
function(bitlens_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 suite "" "" USES)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_tests ${sources})
  bitlens_configure(${name}_tests)
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${name}_tests
                             PRIVATE BITLENS_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
  # Test code is slow to optimize and quick to run; the code under test keeps its own flags.
  target_compile_options(${name}_tests PRIVATE -O0)
  # Most of a test file's build goes to GoogleTest's headers, so a few files share one reading.
  if(NOT CMAKE_UNITY_BUILD)
    set_target_properties(${name}_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 4)
  endif()
  target_link_libraries(${name}_tests PRIVATE ${suite_USES} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES FAIL_REGULAR_EXPRESSION "Validation (Error|Warning)")
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
