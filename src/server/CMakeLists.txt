# cpp-httplib installs a CMake package when CMake builds it, and a pkg-config file when Meson does.
find_package(httplib CONFIG QUIET GLOBAL)
if(NOT httplib_FOUND)
  pkg_check_modules(httplib REQUIRED IMPORTED_TARGET GLOBAL cpp-httplib)
  add_library(httplib::httplib ALIAS PkgConfig::httplib)
endif()

bitlens_library(bitlens_server STATIC FOLDERS http openai USES bitlens bitlens_grammar httplib::httplib)
