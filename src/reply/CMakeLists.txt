bitlens_layer(reply FOLDERS learning parsing USES bitlens_chat bitlens_grammar)
