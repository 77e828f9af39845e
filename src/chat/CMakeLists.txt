bitlens_layer(chat USES bitlens_jinja bitlens_checkpoint)
