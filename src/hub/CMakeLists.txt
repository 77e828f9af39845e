find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

bitlens_layer(hub USES bitlens_base CURL::libcurl OpenSSL::Crypto)
