bitlens_layer(quantize FOLDERS gguf safetensors
              USES bitlens_encodings bitlens_checkpoint bitlens_tokenizer bitlens_chat bitlens_model
                   bitlens_families bitlens_recipes bitlens_engine)
