find_package(OpenSSL REQUIRED COMPONENTS Crypto)

# For the mock hub. It has a CMake package when CMake builds it, and a pkg-config file when Meson does.
find_package(httplib CONFIG QUIET)
if(NOT httplib_FOUND)
  pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
  add_library(httplib::httplib ALIAS PkgConfig::httplib)
endif()

bitlens_tests(hub USES bitlens_hub bitlens_engine OpenSSL::Crypto httplib::httplib)
