#pragma once

#include "base/text/json.h"
#include "quantize/pieces.h"
#include "quantize/source.h"

namespace bitlens {

QuantizeResult write_gguf(const Source& source, const std::filesystem::path& output,
                          const QuantizeOptions& options);

// Each of these two lists the tensors of a folder, and adds its settings to config.json.
std::vector<Piece> plan_mlx(const Source& source, OrderedJson& config);
std::vector<Piece> plan_bitsandbytes(const Source& source, OrderedJson& config);

/// Writes safetensors and config.json, beside copies of the source's tokenizer and licence.
QuantizeResult write_model_folder(const Source& source, const std::filesystem::path& output,
                                  const QuantizeOptions& options);

/// Whether a folder that write_model_folder() wrote could hold a file of this name.
bool belongs_in_model_folder(const std::string& name);

}  // namespace bitlens
