find_package(OpenSSL REQUIRED COMPONENTS Crypto)

bitlens_tests(hub USES bitlens_hub OpenSSL::Crypto httplib::httplib)
