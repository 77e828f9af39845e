bitlens_layer(grammar FOLDERS regular schema USES bitlens_tokenizer)
