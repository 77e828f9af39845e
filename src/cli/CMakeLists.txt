find_package(CLI11 REQUIRED)
pkg_check_modules(EDIT REQUIRED IMPORTED_TARGET GLOBAL libedit)

# The tests link these objects too, over an emulated GPU.
bitlens_library(bitlens_commands OBJECT FOLDERS commands reports terminal
                USES bitlens bitlens_reply bitlens_server CLI11::CLI11 PkgConfig::EDIT)
# This one file holds CLI11, which takes as long to compile as all the commands.
set_property(SOURCE options.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_definitions(bitlens_commands PRIVATE BITLENS_VERSION="${PROJECT_VERSION}")

add_executable(bitlens_cli)
target_link_libraries(bitlens_cli PRIVATE bitlens_commands)
set_target_properties(bitlens_cli PROPERTIES OUTPUT_NAME bitlens
                                             RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
