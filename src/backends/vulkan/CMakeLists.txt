file(STRINGS ../gpu/kernel_list.h entries REGEX "^ +(PLAIN|TYPED)\\(")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ../gpu/kernel_list.h)
string(REGEX MATCHALL "[a-z_]+, [A-Za-z]+" kernels "${entries}")
file(GLOB sources CONFIGURE_DEPENDS *.comp *.glsl ../gpu/kernels/*.h)

# Each shader becomes a list of SPIR-V words, which shaders.cpp includes.
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/shaders)
set(includes "")
foreach(kernel ${kernels} "multiply_matrices, ProductJob")
  string(REGEX MATCH "(.+), (.+)" kernel ${kernel})
  set(shader ${CMAKE_CURRENT_BINARY_DIR}/shaders/${CMAKE_MATCH_1})
  # When the optimizer unrolls a loop, all but the first copy lose `precise`. This kernel needs it.
  set(optimization -O)
  if(CMAKE_MATCH_1 STREQUAL decode_rows)
    set(optimization -O0)
  endif()
  add_custom_command(OUTPUT ${shader}.inc
                     COMMAND ${BITLENS_GLSLC} ${optimization} -Werror --target-env=vulkan1.2 -mfmt=c
                             -I${PROJECT_SOURCE_DIR}/src -DKERNEL=${CMAKE_MATCH_1} -DJOB=${CMAKE_MATCH_2}
                             ${CMAKE_CURRENT_SOURCE_DIR}/kernel.comp -o ${shader}.inc
                     DEPENDS ${sources} COMMENT "Building the shader ${CMAKE_MATCH_1}" VERBATIM)
  list(APPEND shaders ${shader}.inc)
  string(APPEND includes "const uint32_t ${CMAKE_MATCH_1}_words[] =\n"
                         "#include \"shaders/${CMAKE_MATCH_1}.inc\"\n;\n")
endforeach()
file(CONFIGURE OUTPUT shader_words.inc CONTENT "${includes}")
add_custom_target(bitlens_shaders DEPENDS ${shaders})

bitlens_layer(vulkan USES bitlens_base)
add_dependencies(bitlens_vulkan bitlens_shaders)
target_include_directories(bitlens_vulkan SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}
                                                         ${BITLENS_VULKAN_HEADERS})
target_compile_definitions(bitlens_vulkan PRIVATE VK_NO_PROTOTYPES)
