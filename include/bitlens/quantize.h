#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace bitlens {

struct QuantizeOptions {
  /// Whether a file, or a folder that holds nothing but a checkpoint, may be replaced.
  bool overwrite = false;
  /// 0: as many as the affinity mask and the cgroup allow.
  int threads = 0;
  /// Called often, with the weights written so far and in all. It may throw, to stop the work.
  std::function<void(int64_t done, int64_t total, std::string_view tensor)> on_progress;
};

struct QuantizeResult {
  std::string format;  ///< "GGUF", "MLX" or "bitsandbytes".
  uint64_t tensor_bytes = 0;
  int64_t weights = 0;
  std::filesystem::path mmproj;  ///< The second GGUF file, with the vision tower. Empty: none.
};

/// Quantizes an unquantized checkpoint, a few rows at a time, into a GGUF file or a folder that the
/// recipe's own tools load. `output` appears whole or not at all.
///
/// `recipe` is one of quantize_recipes(), and then any overrides: "affine_4,blocks.*.attn.v=8".
QuantizeResult quantize_checkpoint(const std::filesystem::path& model, std::string_view recipe,
                                   const std::filesystem::path& output,
                                   const QuantizeOptions& options = {});

/// Throws if `recipe` is not one, whatever the model.
void check_recipe(std::string_view recipe);

}  // namespace bitlens
