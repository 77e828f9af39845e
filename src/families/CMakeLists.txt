bitlens_layer(families FOLDERS gguf towers
              USES bitlens_encodings bitlens_checkpoint bitlens_image bitlens_model bitlens_forward)
