#include "backends/cpu/projector.h"

#include <algorithm>

#include "backends/shape_checks.h"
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

/// Turns `[token][pass][row]` sums into `[token][row]`.
void add_passes(float* sums, int64_t tokens) {
  for (int64_t token = 0; token < tokens; ++token) {
    const float* terms = sums + token * kMostPasses * kPanelRows;
    std::array<float, kPanelRows> total{};
    for (int64_t row = 0; row < kPanelRows; ++row)
      total[row] = terms[row] + terms[kPanelRows + row];
    std::ranges::copy(total, sums + token * kPanelRows);
  }
}

}  // namespace

Projector::Projector(Workers& workers, Math math)
    : workers_(workers), inputs_(workers.kernels, math), threads_(workers.pool.size()) {}

uint64_t Projector::multiply_adds() const {
  uint64_t total = 0;
  for (const ThreadState& thread : threads_) total += thread.multiply_adds;
  return total;
}

void Projector::list_parts(const Projection& projection, const Slots* slots, int64_t slot_count) {
  size_t plane_count = projection.finish == Finish::activate ? projection.planes.size() : 1;
  if (slots != nullptr) plane_count = slots->planes_per_expert;
  ++job_;
  inputs_.reset(projection, slot_count);
  parts_.clear();
  for (size_t first = 0; first < projection.planes.size(); first += plane_count) {
    Part part{.planes = &projection.planes[first],
              .plane_count = plane_count,
              .first_slot = slots != nullptr ? slots->first_of_expert[parts_.size()] : 0};
    const Tensor& output = part.planes->output;
    for (size_t i = 0; i < plane_count; ++i) {
      if (projection.heads > 1) {
        check_head_shape(projection.input, *part.planes[i].weights, output, projection.heads);
      } else {
        check_shape(projection.input, *part.planes[i].weights, output, slots == nullptr);
      }
      part.inputs[i] = inputs_.require(packed(part.planes[i]), part.first_slot,
                                       std::min(output.rows, slot_count));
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
  const int64_t first_row = (index - part.first_task) % panels * kPanelRows;
  return {.part = part,
          .first_row = first_row,
          .rows = std::min(kPanelRows, part.planes->output.columns - first_row),
          .output_column = first_row,
          .first_token = first_token,
          .tokens = std::min(part.tokens_per_task, part.planes->output.rows - first_token),
          .first_slot = part.first_slot + first_token};
}

void Projector::run(const Projection& projection, const Slots* slots) {
  if (projection.heads > 1) return run_heads(projection);
  const int64_t tokens = projection.input.rows;
  const bool copies_rows = slots != nullptr && !slots->of_token.empty();
  list_parts(projection, slots, copies_rows ? std::ssize(slots->of_token) : tokens);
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

void Projector::run_heads(const Projection& projection) {
  // No two heads share an input, so each task prepares its own, and only that much is ever held.
  constexpr int64_t kBytesOfAllThreads = 4 << 20;
  constexpr int64_t kBytesOfAThread = 1 << 20;
  const int64_t budget = std::min(kBytesOfAThread, kBytesOfAllThreads / workers_.pool.size());
  const int64_t token_bytes = projection.input.columns * int64_t{sizeof(float)};
  const int64_t tile = std::clamp<int64_t>(budget / token_bytes / 6 * 6, 1, 96);
  list_parts(projection, nullptr, tile);

  const int64_t heads = projection.heads;
  const int64_t tokens = projection.input.rows / heads;
  const int64_t tiles = divide_up(tokens, tile);
  workers_.pool.run(heads * tiles, [&](int64_t index, int thread) {
    ThreadState& own = threads_[thread];
    const int64_t head = index / tiles;
    const int64_t first_token = index % tiles * tile;
    const int64_t count = std::min(tile, tokens - first_token);
    auto* inputs = own.inputs.take<std::byte>(inputs_.bytes());
    for (int32_t slot = 0; slot < count; ++slot)
      inputs_.prepare((first_token + slot) * heads + head, {&slot, 1}, inputs, own.rows);

    for (const Part& part : parts_) {
      const int64_t width = part.planes->output.columns / heads;
      const int64_t group = part.planes->output.columns / part.planes->weights->rows();
      for (int64_t done = 0; done < width;) {
        const int64_t row = head / group * width + done;
        const int64_t rows = std::min(width - done, kPanelRows - row % kPanelRows);
        run_task(projection, {part, row, rows, head * width + done, first_token, count, 0}, inputs,
                 own);
        done += rows;
      }
    }
  });
}

void Projector::run_task(const Projection& projection, const Task& task, std::byte* inputs,
                         ThreadState& own) {
  const Part& part = task.part;
  const Tensor& output = part.planes->output;
  Epilogue epilogue{
      .tokens = task.tokens,
      .dtype = projection.dtype,
      .finish = projection.finish,
      .nonlinearity = projection.nonlinearity,
      .output = {output.at(task.first_token, task.output_column), output.dtype, task.rows},
      .output_stride_bytes = output.columns * size_of(output.dtype)};

  auto* sums = own.sums.take<float>(part.plane_count * kMostPasses * task.tokens * kPanelRows);
  for (size_t i = 0; i < part.plane_count; ++i, sums += task.tokens * kPanelRows) {
    const Plane& plane = part.planes[i];
    multiply(plane, task, inputs_.view(part.inputs[i], task.first_slot, inputs), sums, own);
    epilogue.sums[i] = sums + task.first_row % kPanelRows;
    epilogue.bias[i] = plane.bias != nullptr ? plane.bias + task.first_row : nullptr;
  }
  workers_.kernels.finish(epilogue);
}

void Projector::multiply(const Plane& plane, const Task& task, const PreparedInput& input,
                         float* sums, ThreadState& own) {
  const PackedMatrix& matrix = packed(plane);
  const int64_t panel = task.first_row / kPanelRows;
  own.multiply_adds += task.tokens * input.passes * kPanelRows * matrix.columns();
  PanelProduct product{&matrix.format(), matrix.panel(panel), input, task.tokens * input.passes,
                       sums};

  if (input.form == InputForm::bytes || input.form == InputForm::words) {
    workers_.kernels.multiply_integers(product);
    if (input.passes > 1) add_passes(sums, task.tokens);
  } else if (matrix.format().layout.kind != Layout::Kind::opaque) {
    workers_.kernels.multiply_decoded(product);
  } else {
    auto* values = own.decoded.take<float>(kPanelRows * matrix.columns());
    matrix.decode_panel(panel, values);
    const PanelFormat dense({.kind = Layout::Kind::dense}, matrix.columns());
    product.format = &dense;
    product.panel = reinterpret_cast<const std::byte*>(values);
    workers_.kernels.multiply_decoded(product);
  }
}

}  // namespace bitlens::cpu
