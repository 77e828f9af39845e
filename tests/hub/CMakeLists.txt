find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(PkgConfig REQUIRED)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)

bitlens_tests(hub USES bitlens_hub OpenSSL::Crypto PkgConfig::httplib)
