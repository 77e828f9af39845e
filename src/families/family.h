#pragma once

// Everything that is particular to one family of models. Its file fills in one Family.

#include <string_view>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "families/gguf/traits.h"
#include "model/spec.h"

namespace bitlens {

/// The multimodal models and other shells in which a family's decoder comes. One shell may be put
/// round several decoders, so these names are known whatever a checkpoint's family.
struct WrapperTraits {
  /// What tensors' names may start with, beside the usual "model.".
  std::vector<std::string_view> prefixes;
  /// The first words of the names of vision and audio tensors, beside the usual "vision_tower".
  std::vector<std::string_view> encoders;
  /// The `model_type` of shells that keep a tied head tied, whatever `lm_head` they store.
  std::vector<std::string_view> ignoring_stored_head;
  /// The `model_type` of shells that tie the head unless they say otherwise, whatever their decoder
  /// says.
  std::vector<std::string_view> tying_by_default;
};

/// How a family's safetensors are read.
struct SafetensorsTraits {
  std::string_view embedding = "embed_tokens.weight";  ///< What a stored head is compared with.
  /// Records what the tensors tell of the tool that wrote them, or cuts them into modules.
  void (*after_reading)(Checkpoint& checkpoint) = nullptr;
};

/// How mlx-lm's model of a family differs from transformers', for writing.
struct MlxTraits {
  struct Renaming {
    std::string_view from;
    std::string_view to;
  };

  std::vector<Renaming> renamings;  ///< Of parts of modules' names, in order.
  /// Whether it reads RoPE's settings as transformers 4 spelled them, under the keys below.
  bool reads_older_config = true;
  const char* rope_theta_key = "rope_theta";
  const char* rotary_factor_key = "partial_rotary_factor";
};

struct Family {
  std::string_view name;  ///< transformers' `model_type`.
  /// The model that a config stands for. Throws for a setting that it cannot obey.
  ModelSpec (*describe)(const Config& config);
  bool is_writable = true;  ///< Whether `quantize` can write it for other tools.
  WrapperTraits wrappers;
  SafetensorsTraits safetensors;
  GgufTraits gguf;
  MlxTraits mlx;

  /// The `general.architecture` that is read as this family.
  std::string_view gguf_architecture() const {
    return gguf.architecture.empty() ? name : gguf.architecture;
  }
};

}  // namespace bitlens
