// The tensors of an NF4 checkpoint, under the names that the source has for them.

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "quantize/writers.h"

namespace bitlens {
namespace {

const char* torch_name(DType dtype) {
  if (dtype == DType::f32) return "float32";
  return dtype == DType::bf16 ? "bfloat16" : "float16";
}

void add_nf4_pieces(const std::string& name, const StoredMatrixPtr& source,
                    std::vector<Piece>& pieces) {
  const StoredMatrixPtr matrix = quantize(source, Quantization::nf4());
  const int64_t rows = matrix->rows();
  const int64_t columns = matrix->columns();
  const int64_t blocks = columns / matrix->layout().group;
  const OutputTensor codes{
      name, "U8", {rows * columns / 2, 1}, columns / 2, pack_high_nibble_first(columns)};
  const OutputTensor scales{name + ".absmax",
                            "F32",
                            {rows * blocks},
                            4 * blocks,
                            pack_patterns(&Fields::scales, blocks, DType::f32)};
  pieces.push_back({matrix, {codes, scales}});
  pieces.push_back(Piece::floats(name + ".quant_map", {16}, matrix->layout().codebook));
  const std::string state = Json{
      {"quant_type", "nf4"},
      {"blocksize", matrix->layout().group},
      {"dtype", torch_name(source->layout().dtype)},
      {"shape",
       {rows, columns}}}.dump();
  pieces.push_back(
      Piece::constant(name + ".quant_state.bitsandbytes__nf4", "U8", {std::ssize(state)}, state));
}

/// By the name of the tensor.
std::map<std::string, StoredMatrixPtr> matrices_to_quantize(const Source& source) {
  std::map<std::string, StoredMatrixPtr> chosen;
  bool skips_experts = false;
  for (const MatrixGroup& group : source.groups) {
    const std::string& name = source.pool.find(group.first().name, ".weight")->name;
    if (name.find(".switch_") != std::string::npos || name.starts_with("model.h."))
      fail("{}: transformers does not know MLX's name {}", source.checkpoint.path, name);
    if (source.quantization_of(group).is_none()) continue;
    if (!group.layer && group.role != "head") fail("bitsandbytes cannot quantize {}", group.name);
    skips_experts |= group.is_experts();
    if (!group.is_experts()) chosen[name] = source.as_in_transformers(group);
  }
  if (skips_experts)
    log(LogLevel::warning, "the experts stay unquantized: transformers cannot load them as NF4");
  return chosen;
}

}  // namespace

std::vector<Piece> plan_bitsandbytes(const Source& source, OrderedJson& config) {
  const std::map<std::string, StoredMatrixPtr> chosen = matrices_to_quantize(source);
  std::set<std::string> skipped = {"lm_head"};  // A tied one has no tensor.
  std::vector<Piece> pieces;
  for (const auto& entry : source.checkpoint.tensors) {
    const StoredTensor& tensor = entry.second;
    const std::string module = tensor.name.substr(0, tensor.name.rfind('.'));
    const auto ends_name = [&](const std::string& ending) { return tensor.name.ends_with(ending); };
    if (chosen.contains(tensor.name)) {
      add_nf4_pieces(tensor.name, chosen.at(tensor.name), pieces);
      skipped.erase(module);
    } else if (tensor.matrix && std::ranges::none_of(source.spec.ignored_tensors, ends_name)) {
      pieces.push_back(Piece::dense(tensor.name, tensor.shape, tensor.matrix));
      if (tensor.shape.size() == 2 && ends_name(".weight")) skipped.insert(module);
    }
  }
  config["quantization_config"] = {
      {"quant_method", "bitsandbytes"},
      {"load_in_4bit", true},
      {"load_in_8bit", false},
      {"bnb_4bit_quant_type", "nf4"},
      {"bnb_4bit_use_double_quant", false},
      {"bnb_4bit_quant_storage", "uint8"},
      {"bnb_4bit_compute_dtype", torch_name(inferred_dtype(source.spec, source.weights))},
      {"llm_int8_skip_modules", skipped}};
  return pieces;
}

}  // namespace bitlens
