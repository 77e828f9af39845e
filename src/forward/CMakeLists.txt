bitlens_layer(forward FOLDERS runtime state USES bitlens_backends bitlens_model)
