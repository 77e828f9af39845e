pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd)
pkg_check_modules(DECOMPRESSORS REQUIRED IMPORTED_TARGET GLOBAL zlib libbrotlidec)
find_package(OpenSSL REQUIRED COMPONENTS Crypto GLOBAL)

bitlens_library(bitlens_server STATIC FOLDERS anthropic http openai requests
                USES bitlens bitlens_grammar bitlens_reply PkgConfig::MICROHTTPD
                     PkgConfig::DECOMPRESSORS OpenSSL::Crypto)
