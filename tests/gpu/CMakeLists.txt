bitlens_tests(gpu USES bitlens_engine bitlens_emulated_cuda)
target_sources(gpu_tests PRIVATE ../model/models.cpp)
