find_package(OpenSSL REQUIRED COMPONENTS Crypto)

bitlens_tests(hub USES bitlens_hub bitlens_engine OpenSSL::Crypto httplib::httplib)
