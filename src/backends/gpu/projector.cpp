#include "backends/gpu/projector.h"

#include <bit>
#include <climits>
#include <cstring>

#include "backends/shape_checks.h"
#include "base/error.h"

namespace bitlens::gpu {
namespace {

/// Up to here, reading the packed weights for each token is less traffic than decoding them once.
constexpr int64_t kMostVectors = 8;

/// A decoded tile stays in a large GPU's L2 cache, and its sums take at most twice as much.
int64_t rows_per_tile(int64_t row_bytes, int64_t tokens) {
  constexpr int64_t kTileBytes = 32 << 20;
  const int64_t rows = kTileBytes / std::max(row_bytes, 2 * tokens);
  return rows > 64 ? rows / 64 * 64 : std::max<int64_t>(rows, 1);
}

/// The part of a tensor from a column on, with `skip` rows taken as one.
Rows part_of(const Tensor& tensor, int64_t column, int64_t skip = 1) {
  return {address_of(tensor.at(0, column)), static_cast<int>(tensor.dtype),
          to_int(skip * tensor.columns)};
}

}  // namespace

Projector::Readable Projector::readable(const Matrix& matrix) {
  if (resident(matrix).header() != 0) return {resident(matrix).header()};
  auto decoded = resident(matrix).decoded(stream_, pool_);
  return {decoded->header(), std::move(decoded)};
}

void Projector::project(const Tensor& input, std::span<const Plane> planes,
                        const Projection& settings) {
  const int64_t heads = settings.heads;
  const bool accumulates = settings.finish == Finish::accumulate;
  for (const Plane& plane : planes) check_head_shape(input, *plane.weights, plane.output, heads);
  const int64_t tokens = input.rows / heads;
  if (tokens > kMostVectors) {
    // For so few tokens, TF32 would cost precision and gain no time.
    const bool keeps_f32 = input.dtype == DType::f32 && tokens <= kMostGemvTokens;
    const Math math =
        settings.needs_fine_input || settings.is_exact || keeps_f32 ? Math::exact : math_;
    const Tensor operand = operand_from(input, math);
    for (const Plane& plane : planes) multiply_tiles(operand, plane, heads, accumulates, math);
    return;
  }
  std::vector<Readable> matrices;
  std::vector<PlaneJob> jobs;
  for (const Plane& plane : planes) {
    matrices.push_back(readable(*plane.weights));
    jobs.push_back({matrices.back().header, address_of(plane.bias), rows_of(plane.output),
                    to_int(plane.output.columns / heads),
                    to_int(plane.output.columns / plane.weights->rows())});
  }
  multiply_vectors({.from = rows_of(input),
                    .vectors = to_int(tokens),
                    .heads = to_int(heads),
                    .accumulates = accumulates ? 1 : 0},
                   jobs);
}

void Projector::multiply_vectors(VectorJob job, std::vector<PlaneJob> planes) {
  const auto runs = static_cast<unsigned>(divide_up(job.from.stride, kRunColumns));
  job.team = std::min(kGroupThreads, static_cast<int>(std::bit_floor(std::max(runs / 2, 1U))));
  for (size_t next = 0; next < planes.size();) {
    int64_t blocks = 0;
    int64_t rows = 0;
    for (PlaneJob* plane : {&job.first, &job.second, &job.third}) {
      *plane = {.first_block = INT_MAX};
      if (next == planes.size()) continue;
      *plane = planes[next++];
      plane->first_block = to_int(blocks);
      rows += int64_t{job.heads} * plane->head_width;
      blocks += blocks_for(1, job.heads * divide_up(plane->head_width, kTeamRows) * job.team);
    }
    stream_.launch(Kernel::multiply_vectors, blocks * job.vectors, job,
                   static_cast<DType>(job.from.dtype), rows * job.vectors * job.from.stride);
  }
}

Tensor Projector::operand_from(const Tensor& input, Math math) {
  // Exact math gives each weight its f32 value, so only fast math may round them to the input's
  // type.
  const bool stays_half = math == Math::fast && stream_.device().multiplies(input.dtype);
  if (input.dtype == DType::f32 || stays_half) return input;
  const Tensor wide = operand_.take(DType::f32, input.rows, input.columns);
  stream_.convert(rows_of(input), rows_of(wide), input.rows, input.columns);
  return wide;
}

Tensor Projector::decode_tile(Address header, int64_t first_row, int64_t rows, int64_t columns,
                              DType dtype, bool transposes) {
  const Tensor tile =
      transposes ? tile_.take(dtype, columns, rows) : tile_.take(dtype, rows, columns);
  const int64_t runs = divide_up(columns, kRunColumns);
  stream_.launch(Kernel::decode_rows, blocks_for(1, rows * runs),
                 DecodeJob{header, 0, rows_of(tile), to_int(first_row), to_int(rows), to_int(runs),
                           transposes ? 1 : 0},
                 dtype);
  return tile;
}

void Projector::multiply_tiles(const Tensor& operand, const Plane& plane, int64_t heads,
                               bool accumulates, Math math) {
  const Readable matrix = readable(*plane.weights);
  const int64_t tokens = plane.output.rows;
  const int64_t columns = operand.columns;
  const int64_t width = plane.output.columns / heads;
  const int64_t group = plane.output.columns / plane.weights->rows();
  const int64_t most = rows_per_tile(columns * size_of(operand.dtype), tokens);
  for (int64_t head = 0; head < heads; ++head) {
    for (int64_t done = 0; done < width; done += most) {
      const int64_t rows = std::min(most, width - done);
      const int64_t first_row = head / group * width + done;
      const Tensor tile = decode_tile(matrix.header, first_row, rows, columns, operand.dtype);
      const Tensor sums = sums_.take(DType::f32, tokens, rows);
      stream_.multiply({part_of(operand, head * columns, heads), rows_of(tile), rows_of(sums),
                        to_int(tokens), to_int(rows), to_int(columns)},
                       math);
      const ElementJob finish{
          .from = rows_of(sums),
          .to = part_of(plane.output, head * width + done),
          .columns = to_int(rows),
          .repeats = 1,
          .accumulates = accumulates ? 1 : 0,
          .bias = plane.bias != nullptr ? address_of(plane.bias + first_row) : 0};
      stream_.launch(Kernel::convert_elements, blocks_for(tokens, rows), finish);
    }
  }
}

void Projector::project_transposed(const Tensor& input, const Matrix& matrix,
                                   const Tensor& output) {
  check_transposed_shape(input, matrix, output);
  const Readable weights = readable(matrix);
  const Tensor operand = operand_from(input, Math::exact);
  const int64_t tokens = input.rows;
  const int64_t heads = tokens > 0 ? output.rows / tokens : 1;
  const int64_t width = input.columns / heads;
  const Tensor sums = sums_.take(DType::f32, tokens, output.columns);
  const int64_t most = rows_per_tile(matrix.columns() * size_of(DType::f32), 1);
  for (int64_t head = 0; head < heads; ++head) {
    for (int64_t done = 0; done < width; done += most) {
      const int64_t first = head * width + done;
      const int64_t rows = std::min(most, width - done);
      const Tensor tile =
          decode_tile(weights.header, first, rows, matrix.columns(), DType::f32, true);
      stream_.multiply({part_of(operand, first), rows_of(tile), rows_of(sums), to_int(tokens),
                        to_int(output.columns), to_int(rows), done > 0 ? 1 : 0});
    }
    stream_.convert(rows_of(sums), part_of(output, head * output.columns, heads), tokens,
                    output.columns);
  }
}

void Projector::project_each_head(const Tensor& input, const Matrix& matrix, const Tensor& output) {
  check_each_head_shape(input, matrix, output);
  const int64_t tokens = input.rows;
  const int64_t heads = output.rows / tokens;
  const int64_t width = input.columns / heads;
  const Readable weights = readable(matrix);
  const Tensor operand = operand_from(input, Math::exact);
  const int64_t most = rows_per_tile(matrix.columns() * size_of(DType::f32), tokens);
  for (int64_t first = 0; first < matrix.rows(); first += most) {
    const int64_t rows = std::min(most, matrix.rows() - first);
    const Tensor tile = decode_tile(weights.header, first, rows, matrix.columns(), DType::f32);
    const Tensor sums = sums_.take(DType::f32, tokens, rows);
    for (int64_t head = 0; head < heads; ++head) {
      stream_.multiply({part_of(operand, head * width), part_of(tile, head * width), rows_of(sums),
                        to_int(tokens), to_int(rows), to_int(width)});
      stream_.convert(rows_of(sums), part_of(output, head * output.columns + first, heads), tokens,
                      rows);
    }
  }
}

void Projector::embed(const Matrix& table, std::span<const Token> ids, const Tensor& output) {
  constexpr int64_t kRowsPerLaunch = 4096;
  const int64_t runs = divide_up(table.columns(), kRunColumns);
  for (int64_t first = 0; first < std::ssize(ids); first += kRowsPerLaunch) {
    const int64_t rows = std::min(kRowsPerLaunch, std::ssize(ids) - first);
    const Stream::Staged staged = stream_.stage(rows * sizeof(Token));
    std::memcpy(staged.host, &ids[first], rows * sizeof(Token));
    stream_.launch(Kernel::decode_rows, blocks_for(1, rows * runs),
                   DecodeJob{resident(table).header(), staged.address,
                             rows_of(output.slice(first, rows)), 0, to_int(rows), to_int(runs)},
                   output.dtype);
  }
}

Address Projector::table_of(std::span<const Expert> experts, const Matrix* Expert::*role) {
  std::vector<Address> headers;
  for (const Expert& expert : experts) {
    headers.push_back(resident(*(expert.*role)).header());
    if (headers.back() == 0)
      fail("a GPU cannot run experts whose encoding fits no layout; use the CPU");
  }
  Memory& table = expert_tables_[headers];
  if (!table) {
    table = stream_.allocate(headers.size() * sizeof(Address));
    stream_.upload(headers.data(), address_of(table.get()), headers.size() * sizeof(Address));
  }
  return address_of(table.get());
}

void Projector::project_experts(
    const Tensor& input, std::span<const Expert> experts,
    const std::vector<std::pair<const Matrix * Expert::*, Tensor>>& outputs,
    const Choices& choices) {
  std::vector<PlaneJob> planes;
  planes.reserve(outputs.size());
  for (const auto& [role, output] : outputs)
    planes.push_back({table_of(experts, role), 0, rows_of(output), to_int(output.columns), 1});
  multiply_vectors({.from = rows_of(input),
                    .chosen = choices.chosen,
                    .slots = choices.slots,
                    .choices = to_int(choices.per_input_row),
                    .vectors = to_int(outputs[0].second.rows),
                    .heads = 1},
                   planes);
}

}  // namespace bitlens::gpu
