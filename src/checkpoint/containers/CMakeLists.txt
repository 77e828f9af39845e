bitlens_layer(containers USES bitlens_base)
