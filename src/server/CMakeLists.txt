pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd)
pkg_check_modules(DECOMPRESSORS REQUIRED IMPORTED_TARGET GLOBAL zlib libbrotlidec)
find_package(OpenSSL REQUIRED COMPONENTS Crypto GLOBAL)

bitlens_library(bitlens_server STATIC FOLDERS anthropic http openai page requests
                USES bitlens bitlens_grammar bitlens_reply PkgConfig::MICROHTTPD
                     PkgConfig::DECOMPRESSORS OpenSSL::Crypto)

# The page's files are built in, as a table for page.cpp.
file(GLOB page_files CONFIGURE_DEPENDS page/*.html page/*.css page/*.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
set(page_table "")
foreach(file ${page_files})
  cmake_path(GET file FILENAME name)
  file(READ ${file} content)
  string(APPEND page_table "{\"${name}\", R\"bitlens(${content})bitlens\"},\n")
endforeach()
file(CONFIGURE OUTPUT page_files.inc CONTENT "@page_table@" @ONLY)
target_include_directories(bitlens_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
