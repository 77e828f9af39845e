pkg_check_modules(httplib REQUIRED IMPORTED_TARGET GLOBAL cpp-httplib)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(bitlens_server STATIC ${sources})
bitlens_configure(bitlens_server)
target_link_libraries(bitlens_server PUBLIC bitlens_generate PkgConfig::httplib)
# Handling JSON is no part of a step's time, and it is slow to optimize.
target_compile_options(bitlens_server PRIVATE -Og)
