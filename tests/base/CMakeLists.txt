bitlens_tests(base USES bitlens_base)
