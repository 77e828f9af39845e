bitlens_layer(generate USES bitlens_runtime)
