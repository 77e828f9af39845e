bitlens_layer(grammar USES bitlens_tokenizer)
