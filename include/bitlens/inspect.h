#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "bitlens/types.h"

namespace bitlens {

/// One tensor as the checkpoint stores it. Scales and other side tensors count as part of it.
struct TensorInfo {
  std::string name;            ///< As in the file.
  std::vector<int64_t> shape;  ///< Logical, row-major.
  std::string encoding;        ///< Such as "Q4_K", "BF16", "affine_4_g64" or "nf4_g64".
  uint64_t bytes = 0;
};

/// The sizes of a model. Where layers differ, these are of the first that has them.
struct ModelShape {
  std::string family;
  int64_t layers = 0;
  int64_t width = 0;
  int64_t mlp_width = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_width = 0;
  int64_t vocabulary = 0;
  int64_t trained_context = 0;
};

/// The encoding of one projection plane. Experts that share an encoding have one entry.
struct PlaneInfo {
  std::string role;  ///< Such as "q", "k", "v", "o", "gate", "up", "down" or "expert_up".
  std::string encoding;

  bool operator==(const PlaneInfo&) const = default;
};

struct CheckpointInfo {
  std::string format;  ///< Such as "GGUF", "safetensors", "MLX" or "bitsandbytes".
  ModelShape shape;    ///< Its family is empty if the file holds tensors, but no language model.
  DType dtype = DType::f32;  ///< The activation type that is picked when none is asked for.
  std::vector<TensorInfo> tensors;
  std::vector<std::vector<PlaneInfo>> layers;
  bool is_encoder = false;  ///< It writes no text, so only an Embedder loads it.
};

/// Describes the checkpoint in a file or folder without loading its weights.
CheckpointInfo inspect(const std::filesystem::path& model);

/// Throws if a config.json, or a GGUF file of which only the start need be there, describes a
/// language model of an unknown family.
void check_family(const std::filesystem::path& description);

/// The GGUF file or model folder that `path` means: a folder that holds one GGUF file means that
/// file, a part of a split one means its first part, and a file inside a safetensors model means
/// its folder.
std::filesystem::path locate_checkpoint(const std::filesystem::path& path);

/// Passes `read` all that a checkpoint stores of its weights, for a hash: a label for each GGUF
/// file or safetensors tensor, and then its bytes in pieces, of which few are resident at a time.
void read_stored_weights(const std::filesystem::path& model,
                         const std::function<void(std::string_view)>& read);

}  // namespace bitlens
