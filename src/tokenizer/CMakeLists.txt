pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8)
find_path(BITLENS_PROTOZERO_HEADERS protozero/pbf_reader.hpp REQUIRED)

bitlens_layer(tokenizer FOLDERS models readers stages
  USES bitlens_checkpoint PkgConfig::PCRE2)
target_include_directories(bitlens_tokenizer SYSTEM PRIVATE ${BITLENS_PROTOZERO_HEADERS})
