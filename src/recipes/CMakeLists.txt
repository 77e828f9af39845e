bitlens_layer(recipes USES bitlens_model)
