bitlens_layer(grammar USES bitlens_tokenizer)
# These run once a request, and JSON is slow to optimize.
set_source_files_properties(grammar.cpp keywords.cpp schema.cpp string_pattern.cpp
                            PROPERTIES COMPILE_OPTIONS -Og)
