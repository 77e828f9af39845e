find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(bitlens_cli ${sources})
bitlens_configure(bitlens_cli)
target_link_libraries(bitlens_cli PRIVATE bitlens_generate bitlens_hub CLI11::CLI11)
set_target_properties(bitlens_cli PROPERTIES OUTPUT_NAME bitlens
                                             RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# The parser runs once, and optimizing CLI11 would take longer than the rest of this folder.
set_source_files_properties(options.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_compile_definitions(bitlens_cli PRIVATE BITLENS_VERSION="${PROJECT_VERSION}")
