#pragma once

#include <map>
#include <vector>

#include "backends/gpu/resident_matrix.h"

namespace bitlens::gpu {

/// Multiplies by resident matrices. A few tokens meet the packed weights, with all planes in one
/// launch. For more, a tile of rows at a time is decoded for the device's matrix product.
class Projector {
 public:
  /// Which expert each vector goes to; see VectorJob.
  struct Choices {
    Address chosen = 0;
    Address slots = 0;
    int64_t per_input_row = 0;
  };

  Projector(Stream& stream, ThreadPool& pool, Math math)
      : stream_(stream), pool_(pool), math_(math) {}

  /// See the functions of Backend with these names. `input` is normalized already.
  void project(const Tensor& input, std::span<const Plane> planes, const Projection& settings);
  void project_transposed(const Tensor& input, const Matrix& matrix, const Tensor& output);
  void project_each_head(const Tensor& input, const Matrix& matrix, const Tensor& output);
  void embed(const Matrix& table, std::span<const Token> ids, const Tensor& output);

  /// Each role's matrix of the chosen experts, into the slots of its output.
  void project_experts(const Tensor& input, std::span<const Expert> experts,
                       const std::vector<std::pair<const Matrix * Expert::*, Tensor>>& outputs,
                       const Choices& choices);

  /// The headers of one role's matrices, on the device.
  Address table_of(std::span<const Expert> experts, const Matrix* Expert::*role);

 private:
  /// A matrix that kernels can read while this lives.
  struct Readable {
    Address header;
    std::unique_ptr<ResidentMatrix> decoded;
  };

  Readable readable(const Matrix& matrix);
  Tensor operand_from(const Tensor& input, Math math);
  Tensor decode_tile(Address header, int64_t first_row, int64_t rows, int64_t columns, DType dtype,
                     bool transposes = false);
  void multiply_vectors(VectorJob job, std::vector<PlaneJob> planes);
  void multiply_tiles(const Tensor& operand, const Plane& plane, int64_t heads, bool accumulates,
                      Math math);

  Stream& stream_;
  ThreadPool& pool_;
  Math math_;
  Temporary operand_{stream_};
  Temporary tile_{stream_};
  Temporary sums_{stream_};
  std::map<std::vector<Address>, Memory> expert_tables_;
};

}  // namespace bitlens::gpu
