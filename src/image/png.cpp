#include <png.h>

#include <cstring>
#include <new>

#include "base/error.h"
#include "base/os/memory.h"
#include "image/decoders.h"
#include "image/resize.h"

namespace bitlens {
namespace {

[[noreturn]] void throw_png_error(png_structp /*reader*/, png_const_charp message) {
  fail("the PNG cannot be decoded: {}", message);
}

/// libpng warns only of chunks that hold no pixels.
void ignore_png_warning(png_structp /*reader*/, png_const_charp /*message*/) {}

void take_png_bytes(png_structp reader, png_bytep to, size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(reader));
  if (count > rest.size()) fail("the PNG is cut off");
  std::memcpy(to, rest.data(), count);
  rest.remove_prefix(count);
}

struct PngReader {
  PngReader() = default;
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_png_error, ignore_png_warning);
  png_infop info = png_create_info_struct(png);
};

std::vector<uint8_t> over_white(const uint8_t* rgba, int64_t count) {
  std::vector<uint8_t> rgb(count * 3);
  for (int64_t pixel = 0; pixel < count; ++pixel) {
    const int alpha = rgba[4 * pixel + 3];
    for (int64_t channel = 0; channel < 3; ++channel) {
      const int mixed = rgba[4 * pixel + channel] * alpha + 255 * (255 - alpha);
      rgb[3 * pixel + channel] = static_cast<uint8_t>((mixed + 127) / 255);
    }
  }
  return rgb;
}

}  // namespace

// libpng's simplified interface would apply a file's gamma, which Pillow does not.
DecodedImage decode_png(std::string_view bytes) {
  PngReader reader;
  if (reader.info == nullptr) throw std::bad_alloc();
  png_set_read_fn(reader.png, &bytes, take_png_bytes);
  for (const char* text_chunk : {"zTXt", "iTXt", "tEXt", "iCCP"}) {
    png_set_keep_unknown_chunks(reader.png, PNG_HANDLE_CHUNK_NEVER,
                                reinterpret_cast<png_const_bytep>(text_chunk), 1);
  }
  png_read_info(reader.png, reader.info);
  const int64_t width = png_get_image_width(reader.png, reader.info);
  const int64_t height = png_get_image_height(reader.png, reader.info);
  check_image_size(width, height);
  if (bytes.rfind("IEND") == std::string_view::npos) fail("the PNG is cut off");

  png_set_expand(reader.png);
  png_set_strip_16(reader.png);
  png_set_gray_to_rgb(reader.png);
  png_set_add_alpha(reader.png, 0xff, PNG_FILLER_AFTER);
  const int passes = png_set_interlace_handling(reader.png);
  png_read_update_info(reader.png, reader.info);
  const Memory memory = allocate_pages(width * height * 4);  // Taken only as rows arrive.
  auto* rgba = reinterpret_cast<uint8_t*>(memory.get());
  for (int64_t row = 0; row < passes * height; ++row)
    png_read_row(reader.png, rgba + row % height * width * 4, nullptr);
  png_read_end(reader.png, reader.info);

  DecodedImage decoded{{width, height, over_white(rgba, width * height)}};
  png_bytep exif = nullptr;
  if (png_uint_32 size = 0; png_get_eXIf_1(reader.png, reader.info, &size, &exif) != 0)
    decoded.exif.assign(reinterpret_cast<const char*>(exif), size);
  return decoded;
}

}  // namespace bitlens
