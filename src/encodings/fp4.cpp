// MXFP4 and NVFP4 in safetensors: weight = a 4-bit float · (its group's scale · the global scale).

#include "encodings/fp4.h"

#include <cmath>

#include "base/dtype.h"
#include "base/error.h"
#include "encodings/bit_stream.h"
#include "encodings/small_floats.h"

namespace bitlens {
namespace {

class Fp4Matrix final : public StoredMatrix {
 public:
  Fp4Matrix(const char* encoding, Layout::SubScale scale_type, Fp4Parts parts)
      : StoredMatrix({parts.rows, parts.columns, encoding, parts.codes.size() + parts.scales.size(),
                      fp4_layout(scale_type)}),
        parts_(std::move(parts)) {}

  void split_row(int64_t row, const Fields& fields) const override {
    read_bit_stream(parts_.codes.data() + row * columns() / 2, 4, columns(), fields.codes);

    const int64_t groups = columns() / layout().sub_group;
    std::memcpy(fields.sub_scales, parts_.scales.data() + row * groups, groups);
    if (has_nan(layout().sub_scale, fields.sub_scales, groups))
      fail("tensor {}: row {} has a scale that is NaN", parts_.name, row);

    if (!std::isfinite(parts_.global_scale))
      fail("tensor {}: its global scale makes every weight infinite or NaN", parts_.name);
    fields.scales[0] = to_bits(parts_.global_scale, layout().dtype);
  }

  void evict() const override {
    parts_.codes.evict();
    parts_.scales.evict();
  }

 private:
  Fp4Parts parts_;
};

}  // namespace

StoredMatrixPtr mxfp4_matrix(Fp4Parts parts) {
  return std::make_shared<Fp4Matrix>("mxfp4", Layout::SubScale::e8m0, std::move(parts));
}

StoredMatrixPtr nvfp4_matrix(Fp4Parts parts) {
  return std::make_shared<Fp4Matrix>("nvfp4", Layout::SubScale::e4m3, std::move(parts));
}

}  // namespace bitlens
