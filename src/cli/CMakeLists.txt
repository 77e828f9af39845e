find_package(CLI11 REQUIRED)

# The tests link these objects too, over an emulated GPU.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(bitlens_commands OBJECT ${sources})
bitlens_configure(bitlens_commands)
target_link_libraries(bitlens_commands PUBLIC bitlens_server bitlens_quantize bitlens_compare
                                              bitlens_hub CLI11::CLI11)
target_compile_definitions(bitlens_commands PRIVATE BITLENS_VERSION="${PROJECT_VERSION}")
# Commands only call the library, and the parser runs once: optimizing them would slow the build.
target_compile_options(bitlens_commands PRIVATE -Og)
set_source_files_properties(options.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(bitlens_cli)
target_link_libraries(bitlens_cli PRIVATE bitlens_commands)
set_target_properties(bitlens_cli PROPERTIES OUTPUT_NAME bitlens
                                             RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
