bitlens_layer(families USES bitlens_model)
