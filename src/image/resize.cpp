#include "image/resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/error.h"

namespace bitlens {
namespace {

constexpr int kWeightBits = 22;
constexpr int32_t kHalfLevel = 1 << (kWeightBits - 1);

double reach_of(Filter filter) {
  if (filter == Filter::bilinear) return 1;
  return filter == Filter::bicubic ? 2 : 3;
}

double sinc(double x) {
  return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x);
}

double filter_weight(Filter filter, double distance) {
  if (distance >= reach_of(filter)) return 0;
  if (filter == Filter::bilinear) return 1 - distance;
  if (filter == Filter::lanczos) return sinc(distance) * sinc(distance / 3);
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  return (((distance - 5) * distance + 8) * distance - 4) * -0.5;
}

/// The inputs of one output, and their weights in fixed point.
struct FilterWindow {
  int64_t first;
  std::vector<int32_t> weights;
};

std::vector<FilterWindow> filter_windows(int64_t inputs, int64_t outputs, Filter filter) {
  const double step = static_cast<double>(inputs) / static_cast<double>(outputs);
  const double widening = std::max(step, 1.0);
  const double reach = reach_of(filter) * widening;
  std::vector<FilterWindow> windows(outputs);
  for (int64_t output = 0; output < outputs; ++output) {
    const double centre = (static_cast<double>(output) + 0.5) * step;
    const auto nearest = [&](double place) {
      return std::clamp<int64_t>(static_cast<int64_t>(std::floor(place + 0.5)), 0, inputs);
    };
    FilterWindow& window = windows[output];
    window.first = nearest(centre - reach);
    std::vector<double> exact;
    for (int64_t input = window.first; input < nearest(centre + reach); ++input) {
      const double offset = static_cast<double>(input) - centre + 0.5;
      exact.push_back(filter_weight(filter, std::abs(offset * (1 / widening))));
    }
    const double sum = std::accumulate(exact.begin(), exact.end(), 0.0);
    for (const double weight : exact)
      window.weights.push_back(
          static_cast<int32_t>(std::lround(weight / sum * (1 << kWeightBits))));
  }
  return windows;
}

uint8_t level_of(int32_t sum) {
  return static_cast<uint8_t>(std::clamp(sum >> kWeightBits, 0, 255));
}

Image blank_image(int64_t width, int64_t height) {
  check_image_size(width, height);
  return {width, height, std::vector<uint8_t>(width * height * 3)};
}

Image resize_across(const Image& image, int64_t width, Filter filter) {
  Image result = blank_image(width, image.height);
  const std::vector<FilterWindow> windows = filter_windows(image.width, width, filter);
  uint8_t* to = result.pixels.data();
  for (int64_t row = 0; row < image.height; ++row) {
    for (const FilterWindow& window : windows) {
      const uint8_t* from = &image.pixels[3 * (row * image.width + window.first)];
      std::array sums = {kHalfLevel, kHalfLevel, kHalfLevel};
      for (const int32_t weight : window.weights) {
        for (int32_t& sum : sums) sum += weight * *from++;
      }
      for (const int32_t sum : sums) *to++ = level_of(sum);
    }
  }
  return result;
}

Image resize_down(const Image& image, int64_t height, Filter filter) {
  Image result = blank_image(image.width, height);
  std::vector<int32_t> sums(image.width * 3);
  auto to = result.pixels.begin();
  for (const FilterWindow& window : filter_windows(image.height, height, filter)) {
    std::ranges::fill(sums, kHalfLevel);
    const uint8_t* from = &image.pixels[window.first * sums.size()];
    for (const int32_t weight : window.weights) {
      for (int32_t& sum : sums) sum += weight * *from++;
    }
    to = std::ranges::transform(sums, to, level_of).out;
  }
  return result;
}

}  // namespace

void check_image_size(int64_t width, int64_t height) {
  if (width < 1 || height < 1 || width > Image::kMostPixels / height) {
    fail("expected a picture of 1 to {} pixels, found one of {} by {}", Image::kMostPixels, width,
         height);
  }
}

// Each pass rounds to 8 bits, so their order shows in the result.
Image resize(const Image& image, int64_t width, int64_t height, Filter filter) {
  if (height == image.height)
    return width == image.width ? image : resize_across(image, width, filter);
  if (width == image.width) return resize_down(image, height, filter);
  const int64_t rows_lost = image.height - height;
  if (rows_lost > 0 && rows_lost > 2 * (image.width - width))
    return resize_across(resize_down(image, height, filter), width, filter);
  return resize_down(resize_across(image, width, filter), height, filter);
}

Image crop(const Image& image, int64_t left, int64_t top, int64_t width, int64_t height) {
  Image part = blank_image(width, height);
  for (int64_t row = 0; row < height; ++row) {
    std::copy_n(&image.pixels[3 * ((top + row) * image.width + left)], 3 * width,
                &part.pixels[3 * row * width]);
  }
  return part;
}

}  // namespace bitlens
