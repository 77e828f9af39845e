bitlens_layer(families FOLDERS gguf USES bitlens_encodings bitlens_checkpoint bitlens_model
                                        bitlens_forward)
