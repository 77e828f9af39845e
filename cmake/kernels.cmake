# bitlens_kernels(ISA VECTOR_BYTES [EXTENDS isa OWN family...] FLAGS flag...) compiles the CPU
# kernels for one instruction set, in the namespace ISA, as the object library bitlens_kernels_ISA.
# A set that extends another compiles only its OWN families of kernels, and borrows the rest.
function(bitlens_kernels isa vector_bytes)
  cmake_parse_arguments(PARSE_ARGV 2 set "" EXTENDS "OWN;FLAGS")
  set(target bitlens_kernels_${isa})
  add_library(${target} OBJECT)
  bitlens_configure(${target})
  target_compile_definitions(${target} PRIVATE BITLENS_ISA=${isa} BITLENS_ISA_NAME="${isa}"
                                               BITLENS_VECTOR_BYTES=${vector_bytes})
  # Optimized in every build type: see the note on inlining in simd/vector.h.
  target_compile_options(${target} PRIVATE -O2 -fno-math-errno ${set_FLAGS})

  set(ROW_sources epilogue quantized_cache recurrences rows)
  set(INTEGER_sources ceilings codes integer_product prepare scales)
  set(FLOAT_sources codes decoded_product float_product scales)
  set(sources table)
  foreach(family ROW INTEGER FLOAT)
    if(set_EXTENDS AND NOT family IN_LIST set_OWN)
      get_target_property(owner bitlens_kernels_${set_EXTENDS} BITLENS_${family}_ISA)
    else()
      set(owner ${isa})
      list(APPEND sources ${${family}_sources})
    endif()
    set_target_properties(${target} PROPERTIES BITLENS_${family}_ISA ${owner})
    target_compile_definitions(${target} PRIVATE BITLENS_${family}_ISA=${owner})
  endforeach()
  list(REMOVE_DUPLICATES sources)
  list(TRANSFORM sources REPLACE ".+" ${PROJECT_SOURCE_DIR}/src/backends/cpu/kernels/\\0.cpp)
  target_sources(${target} PRIVATE ${sources})
endfunction()

set(BITLENS_AVX2_FLAGS -mavx2 -mfma -mf16c)
set(BITLENS_AVX512_FLAGS ${BITLENS_AVX2_FLAGS} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
