#pragma once

#include <vector>

#include "backends/cpu/packed_matrix.h"
#include "backends/cpu/workers.h"

namespace bitlens::cpu {

/// The most passes of activation quantization; see PreparedInput::passes.
constexpr int64_t kMostPasses = 2;

/// The forms in which a projection's planes read its input, and where each lies in a block of
/// memory. Planes that read the same form share it. A slot is a row of these forms.
class ProjectionInputs {
 public:
  ProjectionInputs(const Kernels& kernels, Math math) : kernels_(kernels), math_(math) {}

  /// Starts on a projection whose input fills `slots` slots.
  void reset(const Projection& projection, int64_t slots);

  /// The number of the form in which `matrix` reads `count` slots from `first_slot` on.
  size_t require(const PackedMatrix& matrix, int64_t first_slot, int64_t count);

  /// The memory that the forms take together.
  int64_t bytes() const { return bytes_; }

  /// Normalizes one row of the input, and writes it in every form to each of `slots`.
  void prepare(int64_t token, std::span<const int32_t> slots, std::byte* memory,
               Scratch& scratch) const;

  /// A form from one of its slots on.
  PreparedInput view(size_t form, int64_t slot, std::byte* memory) const;

 private:
  struct Form {
    InputForm form;
    const std::vector<int32_t>* column_order;
    int64_t first_slot;
    int64_t slots;
    int64_t passes = 1;
    int64_t offset = 0;
  };

  InputForm form_for(const PackedMatrix& matrix) const;

  const Kernels& kernels_;
  Math math_;
  const Projection* projection_ = nullptr;
  int64_t slots_ = 0;
  int64_t bytes_ = 0;
  std::vector<Form> forms_;
};

}  // namespace bitlens::cpu
