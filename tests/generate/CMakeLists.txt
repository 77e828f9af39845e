bitlens_tests(generate USES bitlens_generate)
