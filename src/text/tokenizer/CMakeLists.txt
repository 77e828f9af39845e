find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)

bitlens_layer(tokenizer USES bitlens_checkpoint PkgConfig::PCRE2 PkgConfig::UTF8PROC)
