#include "checkpoint/safetensors_checkpoint.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "checkpoint/containers/shapes.h"
#include "checkpoint/schemes.h"
#include "encodings/dense.h"

namespace bitlens {
namespace {

struct Scheme {
  std::string format = "safetensors";
  Config settings;
  StoredMatrixPtr (*take_module)(const std::string&, const Config&, RawTensors&) = nullptr;
};

Scheme find_scheme(const Config& config) {
  if (config.has("quantization")) return {"MLX", config.section("quantization"), take_mlx_module};
  if (!config.has("quantization_config")) return {};
  const Config settings = config.section("quantization_config");
  const std::string method =
      settings.text("quant_method", settings.has("load_in_4bit") ? "bitsandbytes" : "mlx");
  if (method == "mlx") return {"MLX", settings, take_mlx_module};
  if (method == "bitsandbytes") return {"bitsandbytes", settings, take_bitsandbytes_module};
  fail("unsupported encoding: quant_method \"{}\"; expected bitsandbytes or MLX", method);
}

/// Lifts `text_config` to the top level, where its settings win.
Config flatten_config(Json config) {
  if (config.contains("text_config") && config["text_config"].is_object()) {
    const Json text = config["text_config"];
    config.update(text);
  }
  return Config(std::move(config));
}

std::string_view without_wrappers(std::string_view name) {
  for (const std::string_view wrapper : {"model.", "language_model.", "transformer."}) {
    if (name.starts_with(wrapper)) return without_wrappers(name.substr(wrapper.size()));
  }
  return name;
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

std::vector<StoredTensor> take_quantized_tensors(const Scheme& scheme, RawTensors& raw) {
  constexpr std::string_view kSuffix = ".weight";
  RawTensors weights;
  for (const auto& entry : raw) {
    if (entry.first.ends_with(kSuffix)) weights.insert(entry);
  }
  std::vector<StoredTensor> tensors;
  for (const auto& [name, weight] : weights) {
    const std::string module = name.substr(0, name.size() - kSuffix.size());
    try {
      if (const StoredMatrixPtr matrix = scheme.take_module(module, scheme.settings, raw)) {
        tensors.push_back(StoredTensor::of(name, {matrix->rows(), matrix->columns()}, matrix));
      }
    } catch (const Error& error) {
      // Reported when the model binds it, where the other planes of its projection are known.
      raw.erase(name);
      const auto* detailed = dynamic_cast<const ModuleError*>(&error);
      const std::string& encoding = detailed != nullptr ? detailed->declared : weight.dtype;
      tensors.push_back({name, weight.shape, encoding, weight.bytes.size(), {}, error.what()});
    }
  }
  return tensors;
}

}  // namespace

RawTensor take_raw_tensor(const std::string& name, RawTensors& raw) {
  auto node = raw.extract(name);
  if (node.empty()) fail("it is quantized, but {} is missing", name);
  return std::move(node.mapped());
}

Checkpoint open_safetensors_checkpoint(const std::filesystem::path& folder,
                                       const std::filesystem::path& named_file) {
  const bool is_shard = named_file.filename().string().find("-of-") != std::string::npos;
  RawTensors raw = named_file.empty() || is_shard ? read_safetensors_folder(folder)
                                                  : read_safetensors_file(named_file);
  Checkpoint checkpoint{.path = folder.string(),
                        .config = flatten_config(read_json_object(folder / "config.json"))};
  with_context(checkpoint.path, [&] {
    const Scheme scheme = find_scheme(checkpoint.config);
    checkpoint.format = scheme.format;
    // mlx-lm transposes Conv1D matrices, quantized or not, and renames "transformer" to "model".
    checkpoint.has_conv1d_order = !raw.contains("model.wte.weight");

    std::vector<StoredTensor> tensors;
    if (scheme.take_module != nullptr) tensors = take_quantized_tensors(scheme, raw);
    for (const auto& [name, tensor] : raw) tensors.push_back(plain_tensor(name, tensor));
    for (const StoredTensor& tensor : tensors) {
      const auto [place, is_new] =
          checkpoint.tensors.emplace(without_wrappers(tensor.name), tensor);
      if (!is_new) fail("tensors {} and {} name one weight", tensor.name, place->second.name);
    }
  });
  return checkpoint;
}

}  // namespace bitlens
