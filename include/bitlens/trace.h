#pragma once

// A pass as a list of simple operations, for a framework that differentiates them. The blocks that
// the engine runs write the list, and the weights stay packed.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "bitlens/array.h"
#include "bitlens/batch.h"

namespace bitlens {

class Matrix;

/// A resident matrix W, `[rows, columns]`, which keeps its model alive. Its products are exact f32,
/// and leave out the bias. They throw for an input that is not whole rows.
class PackedWeights {
 public:
  PackedWeights(Model model, const Matrix& matrix, std::string module,
                std::optional<Array> offsets);

  int64_t rows() const;
  int64_t columns() const;

  /// x × Wᵀ, from `[tokens, heads, columns]` to `[tokens, rows]`. Each head meets its own rows.
  Array multiply(std::span<const float> input, int64_t heads) const;

  /// The transpose of that: from `[tokens, rows]` to `[tokens, heads, columns]`.
  Array multiply_transposed(std::span<const float> input, int64_t heads) const;

  /// From `[tokens, columns]` to `[tokens, heads, rows]`. Each head meets its own columns.
  Array multiply_each_head(std::span<const float> input, int64_t heads) const;

  /// `[count, columns]`
  Array decode_rows(int64_t first, int64_t count) const;

  std::string name;  ///< That of ModuleInfo, after "vision." in a tower.
  std::optional<Array> bias;

 private:
  Model model_;
  const Matrix* matrix_;
};

/// One operation, with one result. python/bitlens/gradients says what each computes.
struct Instruction {
  /// An Array may be the model's own memory, and must not be written.
  using Setting = std::variant<int64_t, float, std::string, Array, PackedWeights,
                               std::vector<PackedWeights>, std::vector<int64_t>>;

  std::string operation;
  /// The places of earlier instructions, whose results it takes. −1: an absent operand.
  std::vector<int64_t> inputs;
  std::map<std::string, Setting> settings;
  /// Of its result, after the axes for sequences and tokens. Empty: it has other axes.
  std::vector<int64_t> shape;
};

/// What Batch::run() would do with hooks on these activations, and with no adapter. The last
/// instruction gives the output.
std::vector<Instruction> trace_pass(const Model& model, const BatchOptions& options,
                                    const BatchInput& input, std::span<const std::string> hooked);

}  // namespace bitlens
