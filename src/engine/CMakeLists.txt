bitlens_layer(engine FOLDERS speculation
              USES bitlens_checkpoint bitlens_hub bitlens_tokenizer bitlens_chat bitlens_backends
                   bitlens_model bitlens_forward bitlens_families bitlens_recipes)
