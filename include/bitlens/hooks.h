#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

namespace bitlens {

/// One activation of one step, as row-major f32 whatever the model's dtype. A hook may edit
/// `values`; they are valid only during the call.
struct Activation {
  std::string_view name;       ///< TransformerLens's, such as "blocks.3.attn.hook_z".
  std::vector<int64_t> shape;  ///< TransformerLens's without the batch axis: [tokens, ...].
  int64_t first_position = 0;  ///< Where the step's first token stands in the sequence.
  std::span<float> values;
};

using Hook = std::function<void(Activation&)>;

}  // namespace bitlens
