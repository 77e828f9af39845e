find_package(PkgConfig REQUIRED)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)

bitlens_layer(chat USES bitlens_containers PkgConfig::UTF8PROC)
