bitlens_layer(checkpoint FOLDERS containers gguf safetensors USES bitlens_encodings)
