#include "backends/cpu/projector.h"

#include <algorithm>

#include "base/error.h"

namespace bitlens::cpu {
namespace {

const PackedMatrix& packed(const Plane& plane) {
  return static_cast<const PackedMatrix&>(*plane.weights);
}

void check_shape(const Tensor& input, const Matrix& weights, const Tensor& output,
                 bool takes_all_rows) {
  if (weights.columns() != input.columns || weights.rows() != output.columns ||
      (takes_all_rows && output.rows != input.rows)) {
    fail("cannot project [{}, {}] by [{}, {}] into [{}, {}]", input.rows, input.columns,
         weights.rows(), weights.columns(), output.rows, output.columns);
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
    : workers_(workers), inputs_(workers.kernels, math), threads_(workers.pool.size()) {}

void Projector::list_parts(const Projection& projection, const Slots* slots) {
  size_t plane_count = projection.finish == Finish::activate ? projection.planes.size() : 1;
  if (slots != nullptr) plane_count = slots->planes_per_expert;
  const bool copies_rows = slots != nullptr && !slots->of_token.empty();
  inputs_.reset(projection, copies_rows ? std::ssize(slots->of_token) : projection.input.rows);
  parts_.clear();
  for (size_t first = 0; first < projection.planes.size(); first += plane_count) {
    Part part{.planes = &projection.planes[first],
              .plane_count = plane_count,
              .first_slot = slots != nullptr ? slots->first_of_expert[parts_.size()] : 0};
    const Tensor& output = part.planes->output;
    for (size_t i = 0; i < plane_count; ++i) {
      check_shape(projection.input, *part.planes[i].weights, output, slots == nullptr);
      part.inputs[i] = inputs_.require(packed(part.planes[i]), part.first_slot, output.rows);
    }
    parts_.push_back(part);
  }
}

int64_t Projector::divide_parts() {
  constexpr int64_t kMost = 256;   // Keeps a task's sums and input in the L2 cache.
  constexpr int64_t kFewest = 32;  // Below this, unpacking the panel again costs too much.
  int64_t panels = 0;
  for (const Part& part : parts_) panels += packed(*part.planes).panels();
  const int64_t cuts_for_balance = divide_up(int64_t{4} * workers_.pool.size(), panels);

  int64_t tasks = 0;
  for (Part& part : parts_) {
    const int64_t tokens = part.planes->output.rows;
    const int64_t cuts =
        std::max(divide_up(tokens, kMost), std::min(cuts_for_balance, tokens / kFewest));
    part.first_task = tasks;
    part.tokens_per_task = divide_up(tokens, cuts);
    tasks += packed(*part.planes).panels() * divide_up(tokens, part.tokens_per_task);
  }
  return tasks;
}

Projector::Task Projector::task_numbered(int64_t index) const {
  const Part& part = *std::prev(std::ranges::upper_bound(parts_, index, {}, &Part::first_task));
  const int64_t panels = packed(*part.planes).panels();
  const int64_t first_token = (index - part.first_task) / panels * part.tokens_per_task;
  return {part, (index - part.first_task) % panels, first_token,
          std::min(part.tokens_per_task, part.planes->output.rows - first_token)};
}

void Projector::run(const Projection& projection, const Slots* slots) {
  list_parts(projection, slots);
  const int64_t tokens = projection.input.rows;
  if (tokens == 0) return;
  const auto prepare = [&](int64_t token, std::byte* inputs, ThreadState& own) {
    const auto own_slot = static_cast<int32_t>(token);
    const int64_t copies = slots != nullptr ? std::ssize(slots->of_token) / tokens : 0;
    inputs_.prepare(
        token,
        copies > 0 ? slots->of_token.subspan(token * copies, copies) : std::span(&own_slot, 1),
        inputs, own.rows);
  };

  // Each thread prepares a single token for itself, which is quicker than waiting for another.
  std::byte* shared = tokens > 1 ? shared_inputs_.take<std::byte>(inputs_.bytes()) : nullptr;
  if (shared != nullptr) {
    workers_.for_each_row(tokens, projection.input.columns, [&](int64_t token, int thread) {
      prepare(token, shared, threads_[thread]);
    });
  }
  ++job_;
  workers_.pool.run(divide_parts(), [&](int64_t index, int thread) {
    ThreadState& own = threads_[thread];
    std::byte* inputs = shared != nullptr ? shared : own.inputs.take<std::byte>(inputs_.bytes());
    if (shared == nullptr && own.prepared_job != job_) {
      prepare(0, inputs, own);
      own.prepared_job = job_;
    }
    run_task(projection, task_numbered(index), inputs, own);
  });
}

void Projector::run_task(const Projection& projection, const Task& task, std::byte* inputs,
                         ThreadState& own) {
  const Part& part = task.part;
  const Tensor& output = part.planes->output;
  const int64_t first_row = task.panel * kPanelRows;
  Epilogue epilogue{.tokens = task.tokens,
                    .dtype = projection.dtype,
                    .finish = projection.finish,
                    .nonlinearity = projection.nonlinearity,
                    .output = {output.at(task.first_token, first_row), output.dtype,
                               std::min(kPanelRows, output.columns - first_row)},
                    .output_stride_bytes = output.columns * size_of(output.dtype)};

  auto* sums = own.sums.take<float>(part.plane_count * kMostDigits * task.tokens * kPanelRows);
  for (size_t i = 0; i < part.plane_count; ++i, sums += task.tokens * kPanelRows) {
    const Plane& plane = part.planes[i];
    multiply(plane, task, inputs_.view(part.inputs[i], part.first_slot + task.first_token, inputs),
             sums, own);
    epilogue.sums[i] = sums;
    epilogue.bias[i] = plane.bias != nullptr ? plane.bias + first_row : nullptr;
  }
  workers_.kernels.finish(epilogue);
}

void Projector::multiply(const Plane& plane, const Task& task, const PreparedInput& input,
                         float* sums, ThreadState& own) {
  const PackedMatrix& matrix = packed(plane);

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
