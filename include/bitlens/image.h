#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace bitlens {

/// A picture in 8-bit RGB.
struct Image {
  static constexpr int64_t kMostPixels = 100'000'000;

  /// Decodes a PNG or a JPEG, turns it as its EXIF orientation says, and lays any transparency over
  /// white. Throws for another format, a cut-off file, or more than kMostPixels.
  static Image decode(std::string_view bytes);

  /// Decodes a file.
  static Image load(const std::filesystem::path& file);

  int64_t width = 0;
  int64_t height = 0;
  std::vector<uint8_t> pixels;  ///< `[height, width, 3]`

  bool operator==(const Image&) const = default;
};

/// A picture, or a part of one, that the tower sees whole. Its tokens are consecutive, by rows.
struct ImageTile {
  /// A rectangle, in fractions of the whole picture's width and height.
  struct Area {
    double left = 0;
    double top = 0;
    double right = 1;
    double bottom = 1;
  };

  std::shared_ptr<const Image> pixels;  ///< Resized, as the tower takes them.
  int64_t rows = 0;                     ///< Of tokens.
  int64_t columns = 0;
  Area area;
  int64_t image = 0;  ///< Which of a prompt's pictures it belongs to.
  int64_t first = 0;  ///< The index of its first token in that prompt.

  int64_t tokens() const { return rows * columns; }
  int64_t end() const { return first + tokens(); }
};

/// A picture as one model takes it. Copies share the pixels.
struct PreparedImage {
  std::vector<ImageTile> tiles;
  std::string text;  ///< What its marker becomes: a placeholder for each token, among other text.

  int64_t tokens() const {
    int64_t count = 0;
    for (const ImageTile& tile : tiles) count += tile.tokens();
    return count;
  }
};

}  // namespace bitlens
