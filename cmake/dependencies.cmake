# Names every missing library at once, where find_package would stop at the first.

# Each is a header, and the Debian package that has it.
set(needed_headers
    brotli/decode.h:libbrotli-dev CLI/CLI.hpp:libcli11-dev curl/curl.h:libcurl4-openssl-dev
    fast_float/fast_float.h:libfast-float-dev fmt/format.h:libfmt-dev histedit.h:libedit-dev
    jpeglib.h:libjpeg-dev microhttpd.h:libmicrohttpd-dev nlohmann/json.hpp:nlohmann-json3-dev
    openssl/evp.h:libssl-dev pcre2.h:libpcre2-dev png.h:libpng-dev
    protozero/pbf_reader.hpp:libprotozero-dev utf8proc.h:libutf8proc-dev zlib.h:zlib1g-dev)

set(missing_packages "")
include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
else()
  unset(CMAKE_CXX_COMPILER CACHE)  # So that it is looked for again.
  list(APPEND missing_packages g++)
endif()
find_package(PkgConfig QUIET)
if(NOT PkgConfig_FOUND)
  list(APPEND missing_packages pkg-config)
endif()
foreach(needed ${needed_headers})
  string(REPLACE ":" ";" needed ${needed})
  list(POP_FRONT needed header package)
  unset(header_folder)
  find_path(header_folder ${header} NO_CACHE)
  if(NOT header_folder)
    list(APPEND missing_packages ${package})
  endif()
endforeach()

if(missing_packages)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "bitlens needs system packages that are missing. On Debian or Ubuntu, run:\n"
                      "  sudo apt-get install ${missing_packages}\n"
                      "Elsewhere, install their equivalents, and add any unusual place to CMAKE_PREFIX_PATH.")
endif()
