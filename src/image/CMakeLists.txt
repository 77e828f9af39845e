find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)

bitlens_layer(image USES bitlens_base JPEG::JPEG PNG::PNG)
bitlens_vectorize(resize.cpp)
