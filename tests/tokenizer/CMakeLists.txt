bitlens_tests(tokenizer USES bitlens_tokenizer)
