// bitsandbytes LLM.int8: weight = a signed byte times its row's largest magnitude over 127.

#include "encodings/bnb_int8.h"

#include "base/dtype.h"

namespace bitlens {
namespace {

class BnbInt8Matrix final : public StoredMatrix {
 public:
  static constexpr Layout kLayout{
      .kind = Layout::Kind::integer, .bits = 8, .group = kWholeRow, .zero = 128};

  BnbInt8Matrix(int64_t rows, int64_t columns, FileBytes codes, FileBytes ranges)
      : StoredMatrix({rows, columns, "int8", codes.size() + ranges.size(), kLayout}),
        codes_(std::move(codes)),
        ranges_(std::move(ranges)) {}

  void split_row(int64_t row, const Fields& fields) const override {
    const int64_t count = columns();
    const auto* __restrict values = reinterpret_cast<const int8_t*>(codes_.data()) + row * count;
    uint8_t* __restrict codes = fields.codes;
    for (int64_t i = 0; i < count; ++i) codes[i] = values[i] + kLayout.zero;
    const auto range = load_unaligned<float>(ranges_.data() + row * sizeof(float));
    fields.scales[0] = to_bits(range / 127, DType::f32);
  }

  void evict() const override { codes_.evict(); }

 private:
  FileBytes codes_;
  FileBytes ranges_;
};

}  // namespace

StoredMatrixPtr bnb_int8_matrix(int64_t rows, int64_t columns, FileBytes codes, FileBytes ranges) {
  return std::make_shared<BnbInt8Matrix>(rows, columns, std::move(codes), std::move(ranges));
}

}  // namespace bitlens
