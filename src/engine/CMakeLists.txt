bitlens_layer(engine FOLDERS adapters embedding images speculation tracing
              USES bitlens_checkpoint bitlens_hub bitlens_tokenizer bitlens_chat bitlens_image
                   bitlens_backends bitlens_model bitlens_forward bitlens_families bitlens_recipes)
