// A PNG or a JPEG.

#include "fuzz/target.h"

void bitlens::testing::try_input(std::string_view input) { Image::decode(input); }
