#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "bitlens/inspect.h"
#include "checkpoint/config.h"
#include "encodings/stored_matrix.h"

namespace bitlens {

/// One logical tensor. A quantized one has absorbed its scales and other side tensors.
struct StoredTensor {
  std::string name;            ///< As in the file.
  std::vector<int64_t> shape;  ///< Row-major.
  std::string encoding;
  uint64_t bytes = 0;
  /// The last dimension as columns and the others as rows. Null if it cannot be a weight.
  StoredMatrixPtr matrix;
  /// Why it cannot. That is an error only if the model needs this tensor.
  std::string problem;

  /// A tensor that takes its encoding and size from `matrix`.
  static StoredTensor of(std::string name, std::vector<int64_t> shape, StoredMatrixPtr matrix);

  /// A part of this tensor, under the same name.
  StoredTensor with_matrix(StoredMatrixPtr part) const;
};

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

/// The one form in which every container and scheme ends: a config and named tensors. The
/// families make it from a RawCheckpoint.
struct Checkpoint {
  /// Whose tensor names the checkpoint uses.
  enum class Naming { transformers, gguf };

  std::string path;    ///< For messages.
  std::string format;  ///< The container or scheme, such as "GGUF" or "MLX".
  /// Empty for a language model. Otherwise why it is only a set of tensors.
  std::string not_a_model;
  Naming naming = Naming::transformers;
  /// Whether unquantized Conv1D matrices are still `[in, out]`, as transformers keeps them.
  bool has_conv1d_order = false;
  /// In the vocabulary of transformers' config.json, whatever the container.
  Config config;
  /// The outermost `model_type` of config.json, which for a multimodal model is not its decoder's.
  std::string outer_type;
  /// By name, less wrappers such as "model." and "transformer.".
  StoredTensors tensors;
  /// The first words of the names of the tensors of vision and audio encoders.
  std::set<std::string_view> encoder_prefixes;
};

/// The mmproj file in a GGUF model's folder that is named for it. Empty if there is none.
std::filesystem::path find_mmproj_beside(const std::filesystem::path& model);

}  // namespace bitlens
