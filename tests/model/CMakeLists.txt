bitlens_tests(model USES bitlens_quantize bitlens_generate)
target_sources(model_tests PRIVATE ../backends/plain.cpp)
