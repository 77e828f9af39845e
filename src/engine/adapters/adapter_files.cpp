// The three formats of LoRA, read into transformers' names and order of rows.

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "checkpoint/containers/shapes.h"
#include "checkpoint/gguf/gguf_checkpoint.h"
#include "checkpoint/safetensors/safetensors_checkpoint.h"
#include "engine/adapters/adapters.h"
#include "families/gguf/attention_rows.h"
#include "families/registry.h"
#include "families/safetensors.h"
#include "model/tensor_pool.h"

namespace bitlens {
namespace {

namespace fs = std::filesystem;

/// How a format ends the names of a module's two tensors.
struct FactorSpelling {
  std::string_view down;
  std::string_view up;
  bool is_transposed = false;
};

std::vector<float> decode_factor(const StoredTensor& tensor, bool is_transposed) {
  if (!tensor.matrix) fail("tensor {}: {}", tensor.name, tensor.problem);
  if (tensor.shape.size() != 2) {
    fail("tensor {}: expected a matrix, found {}; an adapter cannot update routed experts",
         tensor.name, shape_text(tensor.shape));
  }
  const std::vector<float> stored = tensor.matrix->decode();
  std::vector<float> values = stored;
  for (int64_t i = 0; is_transposed && i < std::ssize(stored); ++i)
    values[i % tensor.shape[1] * tensor.shape[0] + i / tensor.shape[1]] = stored[i];
  return values;
}

/// Pairs the tensors up, by the file's own names for the modules. Every scale is 1.
AdapterWeights pair_factors(StoredTensors tensors, const FactorSpelling& spelling) {
  AdapterWeights pairs;
  for (const auto& [name, down] : StoredTensors(tensors)) {
    if (!name.ends_with(spelling.down)) continue;
    const std::string module = name.substr(0, name.size() - spelling.down.size());
    const auto up = tensors.extract(module + std::string(spelling.up));
    if (!up) fail("tensor {}{} is missing", module, spelling.up);
    LowRankUpdate update{.down = decode_factor(down, spelling.is_transposed),
                         .up = decode_factor(up.mapped(), spelling.is_transposed)};
    update.rank = down.shape[spelling.is_transposed ? 1 : 0];
    if (up.mapped().shape[spelling.is_transposed ? 0 : 1] != update.rank)
      fail("tensors {} and {} differ in rank", name, up.key());
    pairs[module] = std::move(update);
    tensors.erase(name);
  }
  if (!tensors.empty()) {
    fail("tensor {} is not a LoRA factor of a projection; merge this adapter into its base model",
         tensors.begin()->first);
  }
  if (pairs.empty()) fail("expected LoRA factors, found no tensors");
  return pairs;
}

[[noreturn]] void refuse_module(std::string_view module, const LoadedModel& model) {
  fail(
      "it updates {}, which this {} model lacks or cannot adapt; use its own base model, or merge "
      "it into that",
      module, model.spec.family);
}

StoredTensors read_factor_file(const fs::path& file) {
  StoredTensors tensors;
  for (const auto& [name, raw] : read_safetensors_file(file))
    tensors.emplace(name, plain_tensor(name, raw));
  return tensors;
}

AdapterWeights with_target_names(AdapterWeights pairs, const LoadedModel& model) {
  constexpr std::string_view kPeftWrapper = "base_model.model.";
  const std::map<std::string, BoundTarget> targets = bind_targets(model);
  AdapterWeights weights;
  for (auto& [module, update] : pairs) {
    std::string_view bare = module;
    if (bare.starts_with(kPeftWrapper)) bare.remove_prefix(kPeftWrapper.size());
    const auto target = targets.find(replace_synonyms(without_wrappers(bare), model.spec));
    if (target == targets.end()) refuse_module(bare, model);
    check_update(update, target->second);
    if (!weights.emplace(target->first, std::move(update)).second)
      fail("it updates {} twice", target->first);
  }
  return weights;
}

void refuse_peft_variants(const JsonField& config) {
  if (!config["peft_type"].equals("LORA"))
    fail("expected a peft_type of LORA, found {}", config["peft_type"].string());
  for (const char* key : {"use_dora", "use_qalora", "use_bdlora", "alora_invocation_tokens",
                          "layer_replication", "arrow_config", "target_parameters"}) {
    const Json& value = config[key].json();
    if (!value.empty() && value != false) fail("{} is set, and only plain LoRA is supported", key);
  }
  const JsonField start = config["init_lora_weights"];
  const bool keeps_base = !start.is_string() || start.equals("gaussian") || start.equals("eva") ||
                          start.equals("orthogonal");
  if (!keeps_base) {
    fail("init_lora_weights \"{}\" changed the base model; convert the adapter to plain LoRA",
         start.string());
  }
}

/// A key of `alpha_pattern` is the end of a module's name, or after "^" all of it.
double peft_alpha(const JsonField& config, const std::string& module) {
  for (const auto& [pattern, alpha] : config["alpha_pattern"].members()) {
    std::string key = pattern;
    std::erase(key, '\\');
    if (key.find_first_of("*+?|([{$") != std::string::npos)
      fail("alpha_pattern: expected the names of modules, found the expression {}", pattern);
    if (module.ends_with(key.starts_with('^') ? "base_model.model." + key.substr(1) : "." + key))
      return alpha.number();
  }
  return config["lora_alpha"].number();
}

AdapterWeights read_peft_adapter(const fs::path& file, const JsonField& config) {
  refuse_peft_variants(config);
  AdapterWeights pairs = pair_factors(read_factor_file(file), {".lora_A.weight", ".lora_B.weight"});
  for (auto& [module, update] : pairs) {
    const auto rank = static_cast<double>(update.rank);
    const double divisor = config["use_rslora"].boolean_or(false) ? std::sqrt(rank) : rank;
    update.scale = static_cast<float>(peft_alpha(config, module) / divisor);
  }
  return pairs;
}

AdapterWeights read_mlx_adapter(const fs::path& file, const JsonField& config) {
  const std::string_view kind = config["fine_tune_type"].string_or("lora");
  if (kind != "lora") fail("expected a fine_tune_type of lora, found {}", kind);
  AdapterWeights pairs = pair_factors(read_factor_file(file), {".lora_a", ".lora_b", true});
  for (auto& [module, update] : pairs)
    update.scale = static_cast<float>(config["lora_parameters"]["scale"].number());
  return pairs;
}

/// Moves row i of `up` to `places[i]`.
void move_factor_rows(LowRankUpdate& update, const std::vector<int64_t>& places) {
  const std::vector<float> before = update.up;
  for (int64_t row = 0; row < std::ssize(places); ++row)
    std::copy_n(&before[row * update.rank], update.rank, &update.up[places[row] * update.rank]);
}

/// For each row of a module in GGUF, the row of transformers' that it holds.
std::vector<int64_t> rows_before_conversion(const BoundTarget& target, bool permutes_qk,
                                            const LoadedModel& model) {
  const std::string& name = target.gguf_name;
  if (permutes_qk && (name.ends_with(".attn_q") || name.ends_with(".attn_k"))) {
    const size_t layer = std::stoul(name.substr(name.find('.') + 1));
    return permuted_qk_rows(target.rows, model.inventory().layers.at(layer).head_width);
  }
  std::vector<int64_t> rows(target.rows);
  for (const LinearSpec* plane : target.planes) {
    const std::vector<int64_t> converted = rows_of_plane(*plane, true);
    const std::vector<int64_t> original = rows_of_plane(*plane, false);
    for (int64_t row = 0; row < plane->rows; ++row) rows[converted[row]] = original[row];
  }
  return rows;
}

AdapterWeights read_gguf_adapter(RawCheckpoint raw, const LoadedModel& model) {
  const JsonField keys(std::move(raw.metadata));
  if (!keys["adapter.type"].equals("lora")) fail("it is not a LoRA adapter");
  if (keys["adapter.alora.invocation_tokens"].present())
    fail("it is an activated LoRA, and only plain LoRA is supported");
  const std::string& architecture = keys["general.architecture"].string();
  const Family* family = find_gguf_family(architecture);
  const Family* own = find_family(model.spec.family);
  if (family == nullptr ||
      (own != nullptr && own != family && own->gguf.written_as != architecture))
    fail("it is for the architecture {}, and this is a {} model", architecture, model.spec.family);
  const double alpha = keys["adapter.lora.alpha"].number(-1e9, 1e9, 0);

  const std::map<std::string, BoundTarget> targets = bind_targets(model);
  AdapterWeights weights;
  for (auto& pair : pair_factors(std::move(raw.tensors), {".weight.lora_a", ".weight.lora_b"})) {
    const auto target = std::ranges::find_if(
        targets, [&](const auto& entry) { return entry.second.gguf_name == pair.first; });
    if (target == targets.end()) refuse_module(pair.first, model);
    LowRankUpdate& update = weights[target->first] = std::move(pair.second);
    if (alpha != 0) update.scale = static_cast<float>(alpha / static_cast<double>(update.rank));
    check_update(update, target->second);
    move_factor_rows(update,
                     rows_before_conversion(target->second, family->gguf.permutes_qk, model));
  }
  return weights;
}

AdapterWeights read_safetensors_adapter(const fs::path& path, const LoadedModel& model) {
  const bool names_file = path.extension() == ".safetensors";
  const fs::path folder = fs::is_directory(path) ? path : path.parent_path();
  const JsonField config = read_json_file(folder / "adapter_config.json");
  return with_context(path.string(), [&] {
    const bool is_peft =
        config["peft_type"].present() || fs::exists(folder / "adapter_model.safetensors");
    const fs::path file =
        names_file ? path
                   : folder / (is_peft ? "adapter_model.safetensors" : "adapters.safetensors");
    if (!fs::exists(file) && fs::exists(folder / "adapter_model.bin"))
      fail("its weights are a pickle; save them again with safe_serialization=True");
    return with_target_names(
        is_peft ? read_peft_adapter(file, config) : read_mlx_adapter(file, config), model);
  });
}

}  // namespace

AdapterWeights read_adapter(const LoadedModel& model, const fs::path& path) {
  try {
    if (fs::is_directory(path) || path.extension() == ".safetensors" || path.extension() == ".json")
      return read_safetensors_adapter(path, model);
  } catch (const fs::filesystem_error& error) {
    fail("cannot read {}: {}", error.path1().string(), error.code().message());
  }
  RawCheckpoint raw = read_gguf_checkpoint(path);
  return with_context(path.string(), [&] { return read_gguf_adapter(std::move(raw), model); });
}

}  // namespace bitlens
