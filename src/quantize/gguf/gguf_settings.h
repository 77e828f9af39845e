#pragma once

#include "families/gguf/traits.h"
#include "model/inventory.h"
#include "quantize/gguf/gguf_header.h"

namespace bitlens {

void set_gguf_value(const std::string& key, const GgufValue& value, GgufHeader& header);

/// Sets the keys that describe the model, and returns the tensors in which GGUF keeps RoPE's
/// scaling. What llama.cpp does not read is left out, so check_same_mathematics() must follow.
std::vector<Piece> write_gguf_settings(const ModelSpec& spec, GgufHeader& header);

/// Throws, naming the setting, unless a model that was read back computes as the one written.
void check_same_mathematics(const ModelSpec& written, const ModelSpec& read);

/// The part of that which any stack has.
void check_same_layers(const Inventory& before, const Inventory& after);

}  // namespace bitlens
