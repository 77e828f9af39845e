bitlens_layer(engine
              USES bitlens_checkpoint bitlens_hub bitlens_tokenizer bitlens_chat bitlens_backends
                   bitlens_model bitlens_families bitlens_recipes)
# Every logit is checked, in a loop that -O2 does not vectorize.
bitlens_vectorize(model_state.cpp)
