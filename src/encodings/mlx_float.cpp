// MLX's float modes: weight = an 8-bit float scale times a 4- or 8-bit float. Unlike in GGUF, the
// nibbles of a byte are neighbours.

#include "encodings/mlx_float.h"

#include "base/dtype.h"
#include "base/error.h"
#include "encodings/bit_stream.h"

namespace bitlens {
namespace {

class MlxFloatMatrix final : public StoredMatrix {
 public:
  MlxFloatMatrix(std::string_view mode, int64_t rows, int64_t columns, FileBytes codes,
                 FileBytes scales)
      : StoredMatrix({rows, columns, std::string(mode), codes.size() + scales.size(),
                      mlx_float_layout(mode)}),
        codes_(std::move(codes)),
        scales_(std::move(scales)) {}

  void split_row(int64_t row, const Fields& fields) const override {
    const int bits = layout().bits;
    const int64_t groups = columns() / layout().sub_group;
    read_bit_stream(codes_.data() + row * columns() * bits / 8, bits, columns(), fields.codes);
    std::memcpy(fields.sub_scales, scales_.data() + row * groups, groups);
    fields.scales[0] = to_bits(1, layout().dtype);
  }

  void evict() const override {
    codes_.evict();
    scales_.evict();
  }

 private:
  FileBytes codes_;
  FileBytes scales_;
};

}  // namespace

Layout mlx_float_layout(std::string_view mode) {
  if (mode == "nvfp4") return fp4_layout(Layout::SubScale::e4m3);
  Layout layout = fp4_layout(Layout::SubScale::e8m0);
  if (mode == "mxfp8") {
    layout.kind = Layout::Kind::e4m3;
    layout.bits = 8;
  } else if (mode != "mxfp4") {
    fail("unsupported encoding: MLX mode \"{}\"; expected affine, mxfp4, mxfp8 or nvfp4", mode);
  }
  return layout;
}

StoredMatrixPtr mlx_float_matrix(std::string_view mode, int64_t rows, int64_t columns,
                                 FileBytes codes, FileBytes scales) {
  return std::make_shared<MlxFloatMatrix>(mode, rows, columns, std::move(codes), std::move(scales));
}

}  // namespace bitlens
