pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)
find_path(BITLENS_FAST_FLOAT_HEADERS fast_float/fast_float.h REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

bitlens_layer(base FOLDERS os text USES fmt::fmt nlohmann_json::nlohmann_json PkgConfig::UTF8PROC
                                        OpenSSL::Crypto Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(bitlens_base SYSTEM PRIVATE ${BITLENS_FAST_FLOAT_HEADERS})
