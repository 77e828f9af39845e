# Sets BITLENS_INSTRUCTION_SETS to those that the CPU kernels are compiled for: every set of the
# architecture, or with BITLENS_HOST_ONLY the widest that this machine has.

set(BITLENS_INSTRUCTION_SETS scalar)
if(NOT BITLENS_WITH_SIMD)
  return()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND BITLENS_INSTRUCTION_SETS neon)
elseif(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  return()
elseif(NOT BITLENS_HOST_ONLY)
  list(APPEND BITLENS_INSTRUCTION_SETS avx2 avx_vnni avx512 avx512_vnni avx512_bf16)
else()
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -march=native -dM -E -x c++ /dev/null
                  OUTPUT_VARIABLE host_macros COMMAND_ERROR_IS_FATAL ANY)
  if(host_macros MATCHES __AVX512BW__)
    set(sets avx512 avx512_vnni avx512_bf16)
    set(macros __AVX512BW__ __AVX512VNNI__ __AVX512BF16__)
  else()
    set(sets avx2 avx_vnni)
    set(macros __AVX2__ __AVXVNNI__)
  endif()
  foreach(isa macro IN ZIP_LISTS sets macros)
    if(NOT host_macros MATCHES ${macro})
      break()  # Each set extends the one before it.
    endif()
    list(APPEND BITLENS_INSTRUCTION_SETS ${isa})
  endforeach()
endif()
