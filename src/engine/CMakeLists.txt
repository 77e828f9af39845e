bitlens_layer(engine USES bitlens_families bitlens_recipes bitlens_tokenizer bitlens_chat bitlens_hub)
# Every logit is checked, in a loop that -O2 does not vectorize.
bitlens_vectorize(model_state.cpp)
