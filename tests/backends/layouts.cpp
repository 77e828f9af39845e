#include "backends/layouts.h"

#include "backends/suite.h"
#include "encodings/ggml_types.h"
#include "encodings/mlx_affine.h"
#include "encodings/mlx_float.h"

namespace bitlens::testing {

Layout codebook_layout(int group) {
  Layout layout{.kind = Layout::Kind::codebook, .bits = 4, .group = group};
  for (int code = 0; code < 16; ++code) layout.codebook[code] = std::sinh((code - 7.3F) / 4);
  return layout;
}

std::vector<Layout> every_layout() {
  std::vector<Layout> layouts = {codebook_layout(64), codebook_layout(512),
                                 mlx_float_layout("mxfp8")};
  for (const GgmlType& type : ggml_types()) {
    if (type.layout.kind != Layout::Kind::opaque) layouts.push_back(type.layout);
  }
  for (const int bits : {2, 3, 4, 5, 6, 8}) {
    layouts.push_back(mlx_affine_layout(bits, 32 << bits % 3, static_cast<DType>(bits / 3)));
  }
  for (const auto& [bits, group] : {std::pair(4, 32), std::pair(4, 128), std::pair(8, kWholeRow)}) {
    layouts.push_back({.kind = Layout::Kind::integer,
                       .dtype = DType::f16,
                       .bits = bits,
                       .group = group,
                       .has_zero_points = true});
  }
  for (const auto& [dtype, group] : {std::pair(DType::f32, 128), std::pair(DType::bf16, kWholeRow)})
    layouts.push_back({.kind = Layout::Kind::e4m3, .dtype = dtype, .bits = 8, .group = group});
  return layouts;
}

int64_t draw_columns(const Layout& layout) {
  if (layout.kind == Layout::Kind::dense) return draw(1, 200);
  const int step = layout.group == kWholeRow ? 32 : layout.group;
  return step * draw(1, std::max(2, 600 / step));
}

bool takes_words(const Layout& layout) {
  return layout.kind == Layout::Kind::codebook && cpu::PanelFormat(layout, 256).byte_step == 0;
}

}  // namespace bitlens::testing
