#include "backends/cpu/projection_inputs.h"

namespace bitlens::cpu {
namespace {

int64_t prepared_bytes_per_token(InputForm form, int64_t columns) {
  if (form == InputForm::floats || form == InputForm::pairs) {
    return round_up(columns, kSlabColumns) * int64_t{sizeof(float)};
  }
  const int64_t block_bytes = form == InputForm::bytes ? sizeof(ByteBlock) : sizeof(WordBlock);
  return divide_up(columns, kChunkColumns) * kChunkBlocks * block_bytes;
}

}  // namespace

InputForm ProjectionInputs::form_for(const PackedMatrix& matrix) const {
  if (math_ == Math::exact || projection_->is_exact) return InputForm::floats;
  const Layout& layout = matrix.format().layout;
  const bool has_whole_blocks = layout.sub_group % kBlockColumns == 0;
  if (layout.kind == Layout::Kind::dense) {
    const bool is_all_bf16 = layout.dtype == DType::bf16 && projection_->dtype == DType::bf16;
    if (is_all_bf16 && kernels_.multiplies_pairs && matrix.columns() % 2 == 0)
      return InputForm::pairs;
  } else if (layout.kind == Layout::Kind::codebook) {
    if (matrix.format().byte_step > 0) return InputForm::bytes;
    if (has_whole_blocks && layout.bits == 4) return InputForm::words;
  } else if (layout.kind == Layout::Kind::integer) {
    if (has_whole_blocks || allows_half_blocks(layout.bits, layout.has_offset))
      return InputForm::bytes;
  }
  return InputForm::floats;
}

void ProjectionInputs::reset(const Projection& projection, int64_t slots) {
  projection_ = &projection;
  slots_ = slots;
  bytes_ = 0;
  forms_.clear();
}

size_t ProjectionInputs::require(const PackedMatrix& matrix, int64_t first_slot, int64_t count) {
  // Every expert may have a column order of its own, so such a form holds only the slots in use.
  Form wanted{form_for(matrix), &matrix.column_order(), first_slot, count};
  if (matrix.column_order().empty()) {
    wanted.first_slot = 0;
    wanted.slots = slots_;
  }
  for (size_t index = 0; index < forms_.size(); ++index) {
    const Form& form = forms_[index];
    if (form.form == wanted.form && form.first_slot == wanted.first_slot &&
        *form.column_order == *wanted.column_order)
      return index;
  }
  if (wanted.form == InputForm::bytes && projection_->needs_fine_input) wanted.passes = kMostPasses;
  wanted.offset = bytes_;
  const int64_t token_bytes = prepared_bytes_per_token(wanted.form, matrix.columns());
  bytes_ += round_up(wanted.slots * wanted.passes * token_bytes, 64);
  forms_.push_back(wanted);
  return forms_.size() - 1;
}

PreparedInput ProjectionInputs::view(size_t form, int64_t slot, std::byte* memory) const {
  const Form& own = forms_[form];
  return {own.form, memory + own.offset, own.slots * own.passes,
          (slot - own.first_slot) * own.passes, own.passes};
}

void ProjectionInputs::prepare(int64_t token, std::span<const int32_t> slots, std::byte* memory,
                               Scratch& scratch) const {
  Row row = row_of(projection_->input, token);
  auto* values = scratch.take<float>(2 * row.size);
  float* reordered = values + row.size;
  const Row widened = row_of(values, row.size);
  if (const Norm* norm = projection_->norm) {
    kernels_.normalize(row, *norm, kernels_.measure_norm(row, *norm), projection_->dtype, widened);
    row = widened;
  }
  for (size_t index = 0; index < forms_.size(); ++index) {
    const Form& form = forms_[index];
    const std::vector<int32_t>& order = *form.column_order;
    for (const int32_t slot : slots) {
      if (slot < form.first_slot || slot >= form.first_slot + form.slots) continue;
      if (!order.empty()) {
        kernels_.copy(row, widened);
        std::ranges::transform(order, reordered, [&](int32_t column) { return values[column]; });
      }
      kernels_.prepare(order.empty() ? row : row_of(reordered, row.size),
                       view(index, slot, memory));
    }
  }
}

}  // namespace bitlens::cpu
