#pragma once

#include <string>
#include <string_view>

#include "bitlens/image.h"

namespace bitlens {

/// A picture as its file stores it, before it is turned upright.
struct DecodedImage {
  Image image;
  std::string exif;  ///< From the TIFF header on. Empty: there is none.
};

DecodedImage decode_jpeg(std::string_view bytes);
DecodedImage decode_png(std::string_view bytes);

}  // namespace bitlens
