bitlens_tests(backends USES bitlens_backends bitlens_emulated_cuda rapidcheck)
# The plain twins are slow without optimization, above all under an emulator.
set_source_files_properties(plain.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

if("avx2" IN_LIST BITLENS_INSTRUCTION_SETS)
  # The logic of the VNNI and BF16 kernels, for machines that cannot run their instructions.
  bitlens_kernels(emulated_vnni 32 EXTENDS avx2 OWN INTEGER FLOAT
                  FLAGS ${BITLENS_AVX2_FLAGS} -DBITLENS_EMULATE_VNNI)
  target_link_libraries(backends_tests PRIVATE bitlens_kernels_emulated_vnni)
  target_compile_definitions(backends_tests PRIVATE BITLENS_HAS_EMULATED_VNNI)
endif()

add_test(NAME Kernels.ShareNoSymbolWithOtherInstructionSets
         COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:bitlens_backends>
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.cmake)
