#pragma once

#include <map>
#include <string>
#include <vector>

#include "families/family.h"

namespace bitlens {

/// The family whose architecture, and so whose GgufTraits, a model is written with.
const Family& written_in_gguf_as(const ModelSpec& spec);

/// What a GGUF file says of a model, beside its weights and vocabulary.
struct GgufDescription {
  std::map<std::string, GgufValue> metadata;
  /// The tensors that hold RoPE's scaling, by name.
  std::vector<std::pair<std::string, std::vector<float>>> tensors;
};

/// Throws for a model that llama.cpp cannot load. Settings that llama.cpp does not read are left
/// out, so the caller must check that the file reads back as the same model.
GgufDescription describe_in_gguf(const ModelSpec& spec);

}  // namespace bitlens
