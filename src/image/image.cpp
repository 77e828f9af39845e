#include "bitlens/image.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/mapped_file.h"
#include "image/decoders.h"

namespace bitlens {
namespace {

/// Bytes by which a kind of file is known, and where they stand.
struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view kind;
};

constexpr Signature kOtherFormats[] = {
    {0, "GIF8", "a GIF"},     {8, "WEBP", "a WebP"},       {0, "BM", "a BMP"},
    {0, "II*", "a TIFF"},     {0, {"MM\0*", 4}, "a TIFF"}, {4, "ftypavi", "an AVIF"},
    {4, "ftyphei", "a HEIC"}, {4, "ftypmif", "a HEIC"},    {0, "%PDF", "a PDF"},
    {0, "<", "SVG or HTML"},  {4, "ftypM4A", "audio"},     {8, "WAVE", "audio"},
    {0, "ID3", "audio"},      {0, "fLaC", "audio"},        {0, "OggS", "audio"},
    {4, "ftyp", "video"},     {8, "AVI ", "video"},        {0, "\x1a\x45\xdf\xa3", "video"}};

std::string_view kind_of_file(std::string_view bytes) {
  for (const auto& [offset, start, kind] : kOtherFormats) {
    if (bytes.substr(std::min(offset, bytes.size())).starts_with(start)) return kind;
  }
  return bytes.empty() ? "an empty file" : "another kind of file";
}

/// From 1, upright, to 8. As in viewers, data that makes no sense means upright.
uint32_t exif_orientation(std::string_view exif) {
  constexpr uint32_t kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
  const auto number_at = [&](size_t offset, size_t size) {
    uint32_t number = 0;
    for (size_t byte = 0; byte < size && offset + size <= exif.size(); ++byte)
      number = number << 8 |
               static_cast<uint8_t>(exif[offset + (exif[0] == 'M' ? byte : size - 1 - byte)]);
    return number;
  };
  const size_t directory = number_at(4, 4);
  for (size_t entry = 0; entry < number_at(directory, 2); ++entry) {
    const size_t start = directory + 2 + entry * kEntryBytes;
    if (number_at(start, 2) == kOrientationTag) return number_at(start + 8, 2);
  }
  return 1;
}

Image turned_upright(DecodedImage decoded) {
  const uint32_t orientation = exif_orientation(decoded.exif);
  if (orientation < 2 || orientation > 8) return std::move(decoded.image);
  const Image& stored = decoded.image;
  const bool transposes = orientation >= 5;
  const bool mirrors_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool mirrors_y =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image upright{transposes ? stored.height : stored.width,
                transposes ? stored.width : stored.height,
                std::vector<uint8_t>(stored.pixels.size())};
  for (int64_t y = 0; y < stored.height; ++y) {
    const int64_t down = mirrors_y ? stored.height - 1 - y : y;
    for (int64_t x = 0; x < stored.width; ++x) {
      const int64_t across = mirrors_x ? stored.width - 1 - x : x;
      const int64_t to = transposes ? across * upright.width + down : down * upright.width + across;
      std::copy_n(&stored.pixels[3 * (y * stored.width + x)], 3, &upright.pixels[3 * to]);
    }
  }
  return upright;
}

}  // namespace

Image Image::decode(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG")) return turned_upright(decode_png(bytes));
  if (bytes.starts_with("\xff\xd8")) return turned_upright(decode_jpeg(bytes));
  fail("expected a PNG or JPEG picture, found {}, which is not supported", kind_of_file(bytes));
}

Image Image::load(const std::filesystem::path& file) {
  const FileBytes bytes = FileBytes::map(file);
  return with_context(file.string(), [&] { return decode(bytes.text()); });
}

}  // namespace bitlens
