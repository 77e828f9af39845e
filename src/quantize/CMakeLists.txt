bitlens_layer(quantize FOLDERS gguf safetensors USES bitlens_engine)
