# bitlens_kernels(ISA VECTOR_BYTES [flag...]) compiles the CPU kernels for one instruction set, in
# the namespace ISA, as the object library bitlens_kernels_ISA.
function(bitlens_kernels isa vector_bytes)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backends/cpu/kernels/*.cpp)
  set(target bitlens_kernels_${isa})
  add_library(${target} OBJECT ${sources})
  bitlens_configure(${target})
  target_compile_definitions(${target} PRIVATE BITLENS_ISA=${isa} BITLENS_ISA_NAME="${isa}"
                                               BITLENS_VECTOR_BYTES=${vector_bytes})
  # Optimized in every build type: see the note on inlining in simd/vector.h.
  target_compile_options(${target} PRIVATE -O2 -fno-math-errno ${ARGN})
endfunction()

set(BITLENS_AVX2_FLAGS -mavx2 -mfma -mf16c)
set(BITLENS_AVX512_FLAGS ${BITLENS_AVX2_FLAGS} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
