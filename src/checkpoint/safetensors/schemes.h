#pragma once

// A scheme is a tool's way of spreading one quantized matrix over several safetensors entries.

#include <optional>

#include "bitlens/error.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/containers/safetensors_file.h"

namespace bitlens {

/// What is wrong with a module, and the encoding that it was declared to have.
struct ModuleError : Error {
  ModuleError(const std::string& problem, std::string declared_encoding)
      : Error(problem), declared(std::move(declared_encoding)) {}

  std::string declared;
};

/// Each of these looks at the entries of `module`, such as "model.layers.0.mlp.up_proj". If the
/// scheme quantized it, they are taken out of `raw` and returned as one matrix. `settings` is the
/// quantization section of config.json.
StoredMatrixPtr take_mlx_module(const std::string& module, const Config& settings, RawTensors& raw);
StoredMatrixPtr take_bitsandbytes_module(const std::string& module, const Config& settings,
                                         RawTensors& raw);
StoredMatrixPtr take_gptq_module(const std::string& module, const Config& settings,
                                 RawTensors& raw);
StoredMatrixPtr take_awq_module(const std::string& module, const Config& settings, RawTensors& raw);
StoredMatrixPtr take_compressed_module(const std::string& module, const Config& settings,
                                       RawTensors& raw);
StoredMatrixPtr take_autoround_module(const std::string& module, const Config& settings,
                                      RawTensors& raw);
StoredMatrixPtr take_fp8_module(const std::string& module, const Config& settings, RawTensors& raw);
StoredMatrixPtr take_modelopt_module(const std::string& module, const Config& settings,
                                     RawTensors& raw);
StoredMatrixPtr take_mxfp4_module(const std::string& module, const Config& settings,
                                  RawTensors& raw);
StoredMatrixPtr take_compressed_nvfp4_module(const std::string& module, RawTensors& raw);

/// Throws for a format of compressed-tensors that is not read, or for rotated weights.
void check_compressed_settings(const Config& settings);

/// Throws for a packing of AutoRound that is not read.
void check_autoround_settings(const Config& settings);

/// The entries of "config_groups", each the settings of some modules.
std::vector<Config> config_groups(const Config& settings);

/// Removes the entries with which a scheme rounds activations or the KV cache.
void drop_activation_scales(RawTensors& raw);

/// Removes an entry that must be there.
RawTensor take_raw_tensor(const std::string& name, RawTensors& raw);

/// The same, for one whose dtype and shape are known. The dtype "float" is F32, BF16 or F16, and a
/// size of −1 is any but 0.
RawTensor take_raw_tensor(const std::string& name, std::string_view dtype,
                          const std::vector<int64_t>& shape, RawTensors& raw);

/// Removes the I32 entry that gives each column's group, if it is there.
std::vector<int32_t> take_column_groups(const std::string& name, int64_t columns, RawTensors& raw);

}  // namespace bitlens
