bitlens_layer(quantize USES bitlens_runtime)
# The work on weights is done in src/encodings, and the rest is slow to optimize.
target_compile_options(bitlens_quantize PRIVATE -Og)
set_source_files_properties(pieces.cpp PROPERTIES COMPILE_OPTIONS -O2)
