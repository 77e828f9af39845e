#include "backends/gpu/resident_matrix.h"

#include <bit>
#include <cstring>

namespace bitlens::gpu {
namespace {

static_assert(kIntegerKind == static_cast<int>(Layout::Kind::integer) &&
              kCodebookKind == static_cast<int>(Layout::Kind::codebook) &&
              kE4m3SubScale == static_cast<int>(Layout::SubScale::e4m3));

/// Another matrix's decoded values.
class DenseView final : public StoredMatrix {
 public:
  explicit DenseView(const StoredMatrix& source)
      : StoredMatrix({source.rows(), source.columns(), "F32", 0, {.kind = Layout::Kind::dense}}),
        source_(source) {}

  void split_row(int64_t row, const Fields& fields) const override {
    source_.decode_row(row, reinterpret_cast<float*>(fields.codes));
  }
  void evict() const override {}

 private:
  const StoredMatrix& source_;
};

/// Writes `field(i)` for each i below `count`, and fills the last word with zeros.
template <class Field>
void write_stream(std::byte* stream, int64_t count, int bits, const Field& field) {
  uint64_t pending = 0;
  int pending_bits = 0;
  for (int64_t i = 0; i < count; ++i) {
    pending |= static_cast<uint64_t>(field(i)) << pending_bits;
    pending_bits += bits;
    if (pending_bits >= 32) {
      std::memcpy(stream, &pending, 4);
      stream += 4;
      pending >>= 32;
      pending_bits -= 32;
    }
  }
  if (pending_bits > 0) std::memcpy(stream, &pending, 4);
}

/// The streams of a row.
struct RowFormat {
  RowFormat(const Layout& row_layout, int64_t row_columns)
      : layout(row_layout), columns(row_columns) {
    const int64_t padded = round_up(columns, kRunColumns);
    const int element_bits = 8 * size_of(layout.dtype);
    if (layout.kind == Layout::Kind::dense) {
      bytes = padded * size_of(layout.dtype);
      return;
    }
    const int fields_each = layout.has_offset ? 2 : 1;
    const int64_t groups = divide_up(columns, layout.group);
    scales = groups * fields_each;
    if (layout.has_zero_points || layout.sub_group > 0) {
      subs = layout.has_zero_points ? groups : divide_up(columns, layout.sub_group);
      sub_bits = layout.has_zero_points ? 8 : fields_each * layout.sub_bits;
    }
    if (layout.grid.width > 0) indices = columns / layout.grid.width;

    const auto stream_bytes = [](int64_t count, int bits) {
      return divide_up(count * bits, 32) * 4;
    };
    scales_at = stream_bytes(padded, layout.bits);
    subs_at = scales_at + stream_bytes(scales, element_bits);
    indices_at = subs_at + stream_bytes(subs, sub_bits);
    bytes = round_up(indices_at + stream_bytes(indices, layout.grid.index_bits), 16);
  }

  void pack(const Fields& fields, std::byte* row) const {
    std::memset(row, 0, bytes);
    if (layout.kind == Layout::Kind::dense) {
      std::memcpy(row, fields.codes, columns * size_of(layout.dtype));
      return;
    }
    if (layout.bits > 0)
      write_stream(row, columns, layout.bits, [&](int64_t i) { return fields.codes[i]; });
    write_stream(row + scales_at, scales, 8 * size_of(layout.dtype), [&](int64_t i) {
      if (!layout.has_offset) return fields.scales[i];
      return i % 2 == 0 ? fields.scales[i / 2] : fields.offsets[i / 2];
    });
    write_stream(row + subs_at, subs, sub_bits, [&](int64_t i) -> int {
      if (layout.has_zero_points) return fields.sub_offsets[i];
      return fields.sub_scales[i] |
             (layout.has_offset ? fields.sub_offsets[i] << layout.sub_bits : 0);
    });
    write_stream(row + indices_at, indices, layout.grid.index_bits,
                 [&](int64_t i) { return fields.indices[i]; });
  }

  /// Without its addresses.
  MatrixHeader header() const {
    return {.columns = to_int(columns),
            .row_bytes = to_int(bytes),
            .kind = static_cast<int>(layout.kind),
            .dtype = static_cast<int>(layout.dtype),
            .bits = layout.bits,
            .zero = layout.zero,
            .group_shift = std::countr_zero(static_cast<unsigned>(layout.group)),
            .sub_shift = layout.sub_group > 0
                             ? std::countr_zero(static_cast<unsigned>(layout.sub_group))
                             : 0,
            .sub_bits = layout.sub_bits,
            .sub_zero = layout.sub_zero,
            .sub_scale = static_cast<int>(layout.sub_scale),
            .has_offset = layout.has_offset ? 1 : 0,
            .has_zero_points = layout.has_zero_points ? 1 : 0,
            .grid_width = layout.grid.width,
            .index_bits = layout.grid.index_bits,
            .scales_at = to_int(scales_at),
            .subs_at = to_int(subs_at),
            .indices_at = to_int(indices_at)};
  }

  const Layout& layout;
  int64_t columns;
  int64_t scales = 0;
  int64_t subs = 0;
  int sub_bits = 0;
  int64_t indices = 0;
  int64_t scales_at = 0;
  int64_t subs_at = 0;
  int64_t indices_at = 0;
  int64_t bytes = 0;
};

/// Packs a batch of rows at a time straight into the staging buffer.
void upload_rows(const StoredMatrix& stored, const RowFormat& format, Address to, Stream& stream,
                 ThreadPool& pool) {
  constexpr int64_t kTaskRows = 16;
  std::vector<FieldBuffer> buffers(pool.size(), FieldBuffer(stored.columns()));
  const int64_t batch = std::max<int64_t>(1, Stream::kStagingBytes / 2 / format.bytes);
  for (int64_t first = 0; first < stored.rows(); first += batch) {
    const int64_t count = std::min(batch, stored.rows() - first);
    const Stream::Staged staged = stream.stage(count * format.bytes);
    pool.run(divide_up(count, kTaskRows), [&](int64_t task, int thread) {
      const Fields fields = buffers[thread].fields();
      for (int64_t row = task * kTaskRows; row < std::min(count, (task + 1) * kTaskRows); ++row) {
        stored.split_row(first + row, fields);
        format.pack(fields, staged.host + row * format.bytes);
      }
    });
    stream.move(staged.address, to + first * format.bytes, count * format.bytes);
    stored.evict();
  }
}

}  // namespace

ResidentMatrix::ResidentMatrix(const StoredMatrixPtr& stored, Stream& stream, ThreadPool& pool,
                               bool may_stay)
    : Matrix(stored->rows(), stored->columns()), bytes_(stored->bytes()) {
  const Layout& layout = stored->layout();
  if (layout.kind == Layout::Kind::opaque) {
    on_host_ = stored;
    return;
  }
  const RowFormat format(layout, columns());
  const std::vector<int32_t>* order = stored->column_order();
  const size_t order_bytes = order != nullptr ? order->size() * sizeof(int32_t) : 0;
  const size_t order_at = sizeof(MatrixHeader) + sizeof(layout.codebook);
  const size_t rows_at = round_up(static_cast<int64_t>(order_at + order_bytes), 128);
  constexpr size_t kOverread = 16;  // See load_codes() and read_field().
  const uint64_t bytes = rows_at + rows() * format.bytes + kOverread;
  if (bytes > stream.device().largest_buffer() && may_stay) {
    on_host_ = stored;
    return;
  }
  bytes_ = bytes;
  memory_ = stream.allocate(bytes_);

  MatrixHeader& fields = fields_ = format.header();
  fields.form = form_number(fields);
  fields.first_row = header() + rows_at;
  fields.codebook = header() + sizeof(MatrixHeader);
  if (layout.grid.width > 0)
    fields.grid = stream.constant(layout.grid.entries, sizeof(uint32_t) << layout.grid.index_bits);
  fields.column_order = order != nullptr ? header() + order_at : 0;
  stream.upload(&fields, header(), sizeof fields);
  stream.upload(layout.codebook.data(), fields.codebook, sizeof(layout.codebook));

  if (order != nullptr) stream.upload(order->data(), fields.column_order, order_bytes);
  upload_rows(*stored, format, fields.first_row, stream, pool);
}

std::unique_ptr<ResidentMatrix> ResidentMatrix::decoded(Stream& stream, ThreadPool& pool) const {
  stream.synchronize();  // This frees those of the operation before.
  return std::make_unique<ResidentMatrix>(std::make_shared<DenseView>(*on_host_), stream, pool,
                                          false);
}

}  // namespace bitlens::gpu
