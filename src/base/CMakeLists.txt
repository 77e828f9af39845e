pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)

bitlens_layer(base FOLDERS os text USES fmt::fmt nlohmann_json::nlohmann_json PkgConfig::UTF8PROC
                                        Threads::Threads ${CMAKE_DL_LIBS})
