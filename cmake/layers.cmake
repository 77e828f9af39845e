# How every target of the project is compiled.

find_program(BITLENS_CCACHE ccache)
if(BITLENS_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Checkouts in different folders share one cache: paths are relative, and the folder is not
  # hashed even under -g, which the sanitizers' builds use. Nor is the locale, which Python sets
  # for the package's build where there is none.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
      CCACHE_SLOPPINESS=locale ${BITLENS_CCACHE})
endif()

function(bitlens_configure target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include
                                               ${PROJECT_SOURCE_DIR}/src)
  # A contracted multiply-add rounds differently, and would make bits depend on the tile's shape.
  target_compile_options(${target} PRIVATE -ffp-contract=off -Wall -Wextra -Wshadow
                                           -Wno-missing-field-initializers)
  if(BITLENS_WARNINGS_AS_ERRORS)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
endfunction()

# bitlens_layer(NAME [FOLDERS folder...] [USES library...]) makes the static library bitlens_NAME
# from the sources in the current folder and in those below it that are named.
function(bitlens_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "FOLDERS;USES")
  list(TRANSFORM layer_FOLDERS APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp ${layer_FOLDERS})
  add_library(bitlens_${name} STATIC ${sources})
  bitlens_configure(bitlens_${name})
  target_link_libraries(bitlens_${name} PUBLIC ${layer_USES})
  set_property(GLOBAL APPEND PROPERTY BITLENS_LAYERS bitlens_${name})
endfunction()
