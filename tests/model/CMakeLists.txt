bitlens_tests(model USES bitlens_runtime)
