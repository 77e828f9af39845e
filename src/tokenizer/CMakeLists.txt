pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8)

bitlens_layer(tokenizer FOLDERS models readers stages USES bitlens_checkpoint PkgConfig::PCRE2)
