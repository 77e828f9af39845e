bitlens_layer(engine USES bitlens_families bitlens_recipes bitlens_tokenizer bitlens_chat bitlens_hub)
# Every logit is checked, in a loop that -O2 does not vectorize.
set_source_files_properties(model_state.cpp PROPERTIES COMPILE_OPTIONS -O3)
