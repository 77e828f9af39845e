bitlens_layer(jinja USES bitlens_base)
