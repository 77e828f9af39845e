bitlens_layer(compare USES bitlens_generate)
