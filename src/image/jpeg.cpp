#include <cstdio>  // jpeglib.h needs FILE.
//
#include <jerror.h>
#include <jpeglib.h>

#include <array>
#include <memory>

#include "base/error.h"
#include "image/decoders.h"
#include "image/resize.h"

namespace bitlens {
namespace {

[[noreturn]] void throw_jpeg_error(j_common_ptr reader) {
  if (reader->err->msg_code == JWRN_JPEG_EOF) fail("the JPEG is cut off");
  std::array<char, JMSG_LENGTH_MAX> message{};
  reader->err->format_message(reader, message.data());
  fail("the JPEG cannot be decoded: {}", message.data());
}

/// After most warnings, libjpeg makes up the pixels that it could not read.
void judge_jpeg_warning(j_common_ptr reader, int level) {
  const int code = reader->err->msg_code;
  const bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                           code == JWRN_NOT_SEQUENTIAL || code == JWRN_ADOBE_XFORM;
  if (level < 0 && !is_harmless) throw_jpeg_error(reader);
}

/// Each scan passes over the whole picture, and takes only a few bytes to ask for.
void limit_jpeg_scans(j_common_ptr reader) {
  constexpr int kMostScans = 100;
  if (reinterpret_cast<j_decompress_ptr>(reader)->input_scan_number > kMostScans)
    fail("expected a JPEG of at most {} scans", kMostScans);
}

std::string exif_of_jpeg(const jpeg_decompress_struct& reader) {
  constexpr std::string_view kLabel("Exif\0\0", 6);
  for (jpeg_saved_marker_ptr marker = reader.marker_list; marker != nullptr;
       marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(kLabel)) return std::string(data.substr(kLabel.size()));
  }
  return {};
}

/// Inks are stored inverted, as Adobe's programs write them.
void append_cmyk_as_rgb(const std::vector<uint8_t>& row, std::vector<uint8_t>& pixels) {
  for (size_t at = 0; at < row.size(); at += 4) {
    for (size_t channel = 0; channel < 3; ++channel)
      pixels.push_back(static_cast<uint8_t>((row[at + channel] * row[at + 3] + 127) / 255));
  }
}

}  // namespace

DecodedImage decode_jpeg(std::string_view bytes) {
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{.progress_monitor = limit_jpeg_scans};
  jpeg_decompress_struct reader{.err = jpeg_std_error(&errors)};
  errors.error_exit = throw_jpeg_error;
  errors.emit_message = judge_jpeg_warning;
  jpeg_create_decompress(&reader);
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> guard(
      &reader, jpeg_destroy_decompress);
  reader.progress = &progress;
  jpeg_mem_src(&reader, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_save_markers(&reader, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&reader, TRUE);
  check_image_size(reader.image_width, reader.image_height);
  if (bytes.find("\xff\xd9", bytes.size() - reader.src->bytes_in_buffer) == std::string_view::npos)
    fail("the JPEG is cut off");

  const bool is_cmyk = reader.out_color_space == JCS_CMYK;
  if (!is_cmyk) reader.out_color_space = JCS_RGB;
  DecodedImage decoded{{reader.image_width, reader.image_height}, exif_of_jpeg(reader)};
  std::vector<uint8_t>& pixels = decoded.image.pixels;
  jpeg_start_decompress(&reader);
  pixels.reserve(decoded.image.width * decoded.image.height * 3);
  std::vector<uint8_t> row(decoded.image.width * reader.output_components);
  while (reader.output_scanline < reader.output_height) {
    JSAMPROW start = row.data();
    jpeg_read_scanlines(&reader, &start, 1);
    if (is_cmyk) {
      append_cmyk_as_rgb(row, pixels);
    } else {
      pixels.insert(pixels.end(), row.begin(), row.end());
    }
  }
  return decoded;
}

}  // namespace bitlens
