#include "backends/cpu/projector.h"

#include <algorithm>

#include "base/error.h"

namespace bitlens::cpu {
namespace {

constexpr int64_t kMostDigits = 2;

const PackedMatrix& packed(const Plane& plane) {
  return static_cast<const PackedMatrix&>(*plane.weights);
}

int64_t prepared_bytes_per_token(InputForm form, int64_t columns) {
  if (form == InputForm::floats || form == InputForm::pairs)
    return round_up(columns, kSlabColumns) * int64_t{sizeof(float)};
  const int64_t block_bytes = form == InputForm::bytes ? sizeof(ByteBlock) : sizeof(WordBlock);
  return divide_up(columns, kChunkColumns) * kChunkBlocks * block_bytes;
}

void check_shapes(const Projection& projection) {
  for (const Plane& plane : projection.planes) {
    const Tensor& output =
        (projection.finish == Finish::activate ? projection.planes[0] : plane).output;
    if (plane.weights->columns() != projection.input.columns ||
        plane.weights->rows() != output.columns || output.rows != projection.input.rows) {
      fail("cannot project [{}, {}] by [{}, {}] into [{}, {}]", projection.input.rows,
           projection.input.columns, plane.weights->rows(), plane.weights->columns(), output.rows,
           output.columns);
    }
  }
}

/// Turns `[token][digit][row]` sums into `[token][row]`.
void add_digits(float* sums, int64_t tokens) {
  for (int64_t token = 0; token < tokens; ++token) {
    const float* digits = sums + token * kMostDigits * kPanelRows;
    std::array<float, kPanelRows> total{};
    for (int64_t row = 0; row < kPanelRows; ++row)
      total[row] = digits[row] + digits[kPanelRows + row];
    std::ranges::copy(total, sums + token * kPanelRows);
  }
}

/// Decodes one panel of a matrix that fits no layout into a dense f32 panel.
void decode_panel(const PackedMatrix& matrix, int64_t panel, float* row_values, float* values) {
  const int64_t columns = matrix.columns();
  for (int64_t row = 0; row < kPanelRows; ++row) {
    if (panel * kPanelRows + row < matrix.rows()) {
      matrix.decode_row(panel * kPanelRows + row, row_values);
    } else {
      std::fill_n(row_values, columns, 0.0F);
    }
    for (int64_t column = 0; column < columns; ++column) {
      values[column * kPanelRows + row] = row_values[column];
    }
  }
}

}  // namespace

Projector::Projector(Workers& workers, Math math)
    : workers_(workers), math_(math), threads_(workers.pool.size()) {}

InputForm Projector::form_for(const Plane& plane, DType dtype) const {
  const Layout& layout = packed(plane).format().layout;
  const bool has_whole_blocks = layout.sub_group % kBlockColumns == 0;
  if (math_ == Math::exact) return InputForm::floats;
  const bool is_all_bf16 =
      layout.kind == Layout::Kind::dense && layout.dtype == DType::bf16 && dtype == DType::bf16;
  if (is_all_bf16 && workers_.kernels.multiplies_pairs && plane.weights->columns() % 2 == 0) {
    return InputForm::pairs;
  }
  if (layout.kind == Layout::Kind::codebook && has_whole_blocks) return InputForm::words;
  if (layout.kind == Layout::Kind::integer &&
      (has_whole_blocks || allows_half_blocks(layout.bits, layout.has_offset))) {
    return InputForm::bytes;
  }
  return InputForm::floats;
}

void Projector::reserve(const Projection& projection, Inputs& inputs) const {
  inputs.forms = {};
  for (const Plane& plane : projection.planes) {
    const InputForm form = form_for(plane, projection.dtype);
    const auto index = static_cast<size_t>(form);
    const int64_t digits =
        form == InputForm::bytes && projection.needs_fine_input ? kMostDigits : 1;
    const int64_t capacity = projection.input.rows * digits;
    const int64_t bytes = capacity * prepared_bytes_per_token(form, projection.input.columns);
    inputs.forms[index] = {form, inputs.storage[index].take<std::byte>(bytes), capacity, 0, digits};
  }
}

void Projector::prepare(const Projection& projection, int64_t token, const Inputs& inputs,
                        ThreadState& own) {
  const Kernels& kernels = workers_.kernels;
  Row row = row_of(projection.input, token);
  if (const Norm* norm = projection.norm) {
    const Row normalized = row_of(own.normalized.take<float>(row.size), row.size);
    kernels.normalize(row, *norm, kernels.measure_norm(row, *norm), projection.dtype, normalized);
    row = normalized;
  }
  for (PreparedInput input : inputs.forms) {
    input.first_token = token * input.digits;
    if (input.data != nullptr) kernels.prepare(row, input);
  }
}

int64_t Projector::tokens_per_task(int64_t tokens, int64_t panels) const {
  constexpr int64_t kMost = 256;   // Keeps a task's sums and input in the L2 cache.
  constexpr int64_t kFewest = 32;  // Below this, unpacking the panel again costs too much.
  const int64_t wanted_tasks = int64_t{4} * workers_.pool.size();
  const int64_t for_balance = std::min(divide_up(wanted_tasks, panels), tokens / kFewest);
  return divide_up(tokens, std::max(divide_up(tokens, kMost), for_balance));
}

void Projector::run(const Projection& projection) {
  check_shapes(projection);
  const int64_t tokens = projection.input.rows;
  if (tokens == 0) return;

  // Each thread prepares a single token for itself, which is quicker than waiting for another.
  const bool shares_input = tokens > 1;
  ++job_;
  if (shares_input) {
    reserve(projection, shared_inputs_);
    workers_.for_each_row(tokens, projection.input.columns, [&](int64_t token, int thread) {
      prepare(projection, token, shared_inputs_, threads_[thread]);
    });
  }

  const size_t outputs = projection.finish == Finish::activate ? 1 : projection.planes.size();
  int64_t panels = 0;
  for (size_t plane = 0; plane < outputs; ++plane)
    panels += packed(projection.planes[plane]).panels();
  const int64_t span = tokens_per_task(tokens, panels);

  workers_.pool.run(panels * divide_up(tokens, span), [&](int64_t index, int thread) {
    ThreadState& own = threads_[thread];
    if (!shares_input && own.prepared_job != job_) {
      reserve(projection, own.inputs);
      prepare(projection, 0, own.inputs, own);
      own.prepared_job = job_;
    }
    const int64_t first_token = index / panels * span;
    Task task{0, index % panels, first_token, std::min(span, tokens - first_token)};
    while (task.panel >= packed(projection.planes[task.plane]).panels()) {
      task.panel -= packed(projection.planes[task.plane++]).panels();
    }
    run_task(projection, task, shares_input ? shared_inputs_ : own.inputs, own);
  });
}

void Projector::run_task(const Projection& projection, const Task& task, const Inputs& inputs,
                         ThreadState& own) {
  const Tensor& output = projection.planes[task.plane].output;
  const int64_t first_row = task.panel * kPanelRows;
  Epilogue epilogue{.tokens = task.tokens,
                    .dtype = projection.dtype,
                    .finish = projection.finish,
                    .nonlinearity = projection.nonlinearity,
                    .output = {output.at(task.first_token, first_row), output.dtype,
                               std::min(kPanelRows, output.columns - first_row)},
                    .output_stride_bytes = output.columns * size_of(output.dtype)};

  const size_t planes = projection.finish == Finish::activate ? projection.planes.size() : 1;
  auto* sums = own.sums.take<float>(planes * kMostDigits * task.tokens * kPanelRows);
  for (size_t i = 0; i < planes; ++i, sums += task.tokens * kPanelRows) {
    const Plane& plane = projection.planes[task.plane + i];
    multiply(plane, task, inputs.forms[static_cast<size_t>(form_for(plane, projection.dtype))],
             sums, own);
    epilogue.sums[i] = sums;
    epilogue.bias[i] = plane.bias != nullptr ? plane.bias + first_row : nullptr;
  }
  workers_.kernels.finish(epilogue);
}

void Projector::multiply(const Plane& plane, const Task& task, PreparedInput input, float* sums,
                         ThreadState& own) {
  const PackedMatrix& matrix = packed(plane);
  input.first_token = task.first_token * input.digits;
  PanelProduct product{&matrix.format(), matrix.panel(task.panel), input,
                       task.tokens * input.digits, sums};

  if (input.form == InputForm::bytes || input.form == InputForm::words) {
    workers_.kernels.multiply_integers(product);
    if (input.digits > 1) add_digits(sums, task.tokens);
  } else if (matrix.format().layout.kind != Layout::Kind::opaque) {
    workers_.kernels.multiply_decoded(product);
  } else {
    auto* values = own.decoded.take<float>((kPanelRows + 1) * matrix.columns());
    decode_panel(matrix, task.panel, values + kPanelRows * matrix.columns(), values);
    const PanelFormat dense({.kind = Layout::Kind::dense}, matrix.columns());
    product.format = &dense;
    product.panel = reinterpret_cast<const std::byte*>(values);
    workers_.kernels.multiply_decoded(product);
  }
}

}  // namespace bitlens::cpu
