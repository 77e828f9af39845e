bitlens_layer(generate FOLDERS scheduler USES bitlens_engine bitlens_grammar)
