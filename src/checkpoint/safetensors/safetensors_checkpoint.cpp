#include "checkpoint/safetensors/safetensors_checkpoint.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "checkpoint/containers/shapes.h"
#include "checkpoint/safetensors/schemes.h"
#include "encodings/dense.h"

namespace bitlens {
namespace {

/// How one kind of quantized module is found and read.
struct ModuleReader {
  std::string_view codes;  ///< How the name of a module's codes ends.
  StoredMatrixPtr (*take)(const std::string&, const Config&, RawTensors&);
  std::string_view weight = ".weight";  ///< How the name of the tensor that it becomes ends.
  bool has_block_dimension = false;     ///< Whether a row of codes is `[blocks, bytes]`.
};

struct SchemeReader {
  std::string_view method;  ///< As "quant_method" has it.
  std::string_view format;
  std::vector<ModuleReader> modules;
  void (*check_settings)(const Config&) = nullptr;
};

const std::vector<SchemeReader>& scheme_readers() {
  static const std::vector<SchemeReader> schemes = {
      {"mlx", "MLX", {{".weight", take_mlx_module}}},
      {"bitsandbytes", "bitsandbytes", {{".weight", take_bitsandbytes_module}}},
      {"gptq", "GPTQ", {{".qweight", take_gptq_module}}},
      {"awq", "AWQ", {{".qweight", take_awq_module}}},
      {"auto-round", "AutoRound", {{".qweight", take_autoround_module}}, check_autoround_settings},
      {"compressed-tensors",
       "compressed-tensors",
       {{".weight_packed", take_compressed_module}, {".weight", take_fp8_module}},
       check_compressed_settings},
      {"fp8", "FP8", {{".weight", take_fp8_module}}},
      {"fbgemm_fp8", "FP8", {{".weight", take_fp8_module}}},
      {"modelopt", "ModelOpt", {{".weight", take_modelopt_module}}},
      {"mxfp4", "MXFP4", {{"_blocks", take_mxfp4_module, "", true}}},
  };
  return schemes;
}

/// For settings that may lack "quant_method".
const char* likely_method(const Config& settings, const RawTensors& raw) {
  if (settings.has("load_in_4bit") || settings.has("load_in_8bit")) return "bitsandbytes";
  if (settings.has("quant_algo")) return "modelopt";
  if (settings.has("config_groups")) return "compressed-tensors";
  const auto is_gptq = [](const auto& entry) { return entry.first.ends_with(".g_idx"); };
  return std::ranges::any_of(raw, is_gptq) ? "gptq" : "mlx";
}

/// The settings of the quantization, with its "quant_method" if there is one.
Config quantization_settings(const Config& config, const std::filesystem::path& folder,
                             const RawTensors& raw) {
  const auto by_method = [](const char* method, const Config& settings) {
    return settings.over(Config(Json{{"quant_method", method}}));
  };
  if (config.has("quantization")) return by_method("mlx", config.section("quantization"));
  for (const char* key : {"quantization_config", "compression_config"}) {
    if (config.has(key))
      return by_method(likely_method(config.section(key), raw), config.section(key));
  }
  // Early ModelOpt and GPTQ models have a file of their own, and bitsandbytes' tensors need no
  // settings.
  if (std::filesystem::exists(folder / "hf_quant_config.json")) return by_method("modelopt", {});
  if (const auto file = folder / "quantize_config.json"; std::filesystem::exists(file)) {
    return by_method("gptq", Config(read_json_object(file)));
  }
  for (const auto& entry : raw) {
    if (entry.first.find(".quant_state.bitsandbytes__") != std::string::npos)
      return by_method("bitsandbytes", {});
  }
  return {};
}

const SchemeReader& find_scheme(const Config& settings) {
  const std::string method = settings.text("quant_method");
  std::string known;
  for (const SchemeReader& scheme : scheme_readers()) {
    if (scheme.method == method) return scheme;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", scheme.method);
  }
  fail("unsupported encoding: quant_method \"{}\"; expected one of {}", method, known);
}

/// Moves the modules that `reader` finds from `raw` to `tensors`.
void take_modules(const ModuleReader& reader, const Config& settings, RawTensors& raw,
                  std::vector<StoredTensor>& tensors) {
  RawTensors weights;
  for (const auto& entry : raw) {
    if (entry.first.ends_with(reader.codes)) weights.insert(entry);
  }
  for (auto& [codes_name, weight] : weights) {
    const std::string module = codes_name.substr(0, codes_name.size() - reader.codes.size());
    const std::string name = module + std::string(reader.weight);
    if (reader.has_block_dimension && !weight.shape.empty()) weight.shape.pop_back();
    try {
      if (const StoredMatrixPtr matrix = reader.take(module, settings, raw)) {
        std::vector<int64_t> shape =
            weight.shape.size() > 2 ? weight.shape : std::vector{matrix->rows(), int64_t{0}};
        shape.back() = matrix->columns();  // A stack of experts keeps its other dimensions.
        if (element_count(shape) != matrix->rows() * matrix->columns())
          shape = {matrix->rows(), matrix->columns()};
        tensors.push_back(StoredTensor::of(name, shape, matrix));
      }
    } catch (const Error& error) {
      // Reported when the model binds it, where the other planes of its projection are known.
      raw.erase(codes_name);
      const auto* detailed = dynamic_cast<const ModuleError*>(&error);
      const std::string& encoding = detailed != nullptr ? detailed->declared : weight.dtype;
      tensors.push_back({name, weight.shape, encoding, weight.bytes.size(), {}, error.what()});
    }
  }
}

std::vector<StoredTensor> take_quantized_tensors(const SchemeReader& scheme, const Config& settings,
                                                 RawTensors& raw) {
  if (scheme.check_settings != nullptr) scheme.check_settings(settings);
  drop_activation_scales(raw);
  std::vector<StoredTensor> tensors;
  for (const ModuleReader& reader : scheme.modules) take_modules(reader, settings, raw, tensors);
  return tensors;
}

}  // namespace

Config flatten_config(Json config) {
  if (config.contains("text_config") && config["text_config"].is_object()) {
    const Json text = config["text_config"];
    config.update(text);
  }
  return Config(std::move(config));
}

StoredTensor plain_tensor(const std::string& name, const RawTensor& raw) {
  const int64_t elements = element_count(raw.shape);
  if (!raw.float_dtype() || elements == 0) {
    return {name,
            raw.shape,
            raw.dtype,
            raw.bytes.size(),
            nullptr,
            fmt::format("expected F32, BF16 or F16 weights, found {} {}", raw.dtype,
                        shape_text(raw.shape))};
  }
  const int64_t columns = raw.shape.empty() ? 1 : raw.shape.back();
  return StoredTensor::of(name, raw.shape,
                          dense_matrix(raw.bytes, *raw.float_dtype(), elements / columns, columns));
}

RawCheckpoint read_safetensors_checkpoint(const std::filesystem::path& folder,
                                          const std::filesystem::path& named_file) {
  if (std::filesystem::exists(folder / "adapter_config.json") &&
      std::filesystem::exists(folder / "config.json")) {
    fail(
        "{} describes an adapter; move its files to a folder of their own, and give that as --lora",
        (folder / "adapter_config.json").string());
  }
  const bool is_shard = named_file.filename().string().find("-of-") != std::string::npos;
  RawTensors raw = named_file.empty() || is_shard ? read_safetensors_folder(folder)
                                                  : read_safetensors_file(named_file);
  RawCheckpoint checkpoint{.path = folder.string(), .format = "safetensors"};
  Config config;
  if (std::filesystem::exists(folder / "config.json")) {
    checkpoint.metadata = read_json_object(folder / "config.json");
    config = flatten_config(checkpoint.metadata);
    if (!config.has("model_type")) checkpoint.not_a_model = "config.json has no model_type";
  } else {
    checkpoint.not_a_model = "config.json is missing";
  }
  with_context(checkpoint.path, [&] {
    if (std::filesystem::exists(folder / "hadamard_packing.json")) {
      fail("unsupported encoding: weights rotated as hadamard_packing.json describes");
    }
    std::vector<StoredTensor> tensors;
    const Config settings = quantization_settings(config, folder, raw);
    if (settings.has("quant_method")) {
      const SchemeReader& scheme = find_scheme(settings);
      checkpoint.format = scheme.format;
      tensors = take_quantized_tensors(scheme, settings, raw);
    }
    for (const auto& [name, tensor] : raw) tensors.push_back(plain_tensor(name, tensor));
    for (const StoredTensor& tensor : tensors) {
      if (!checkpoint.tensors.emplace(tensor.name, tensor).second)
        fail("tensors {0} and {0} name one weight", tensor.name);
    }
  });
  return checkpoint;
}

}  // namespace bitlens
