bitlens_layer(encodings USES bitlens_base)
# Every weight passes through these loops at load time, and -O2 does not vectorize them.
target_compile_options(bitlens_encodings PRIVATE -O3)
set_target_properties(bitlens_encodings PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
