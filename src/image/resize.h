#pragma once

#include "bitlens/image.h"

namespace bitlens {

/// Numbered as Pillow's are.
enum class Filter : uint8_t { lanczos = 1, bilinear = 2, bicubic = 3 };

/// Throws unless a picture of this size has from 1 to Image::kMostPixels pixels.
void check_image_size(int64_t width, int64_t height);

/// The pixels that Pillow's `resize` gives.
Image resize(const Image& image, int64_t width, int64_t height, Filter filter);

Image crop(const Image& image, int64_t left, int64_t top, int64_t width, int64_t height);

}  // namespace bitlens
