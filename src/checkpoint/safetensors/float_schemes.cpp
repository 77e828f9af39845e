// The schemes of 8- and 4-bit floats. One file may mix them, so each module's tensors decide.
//
//   FP8     M.weight, with M.weight_scale or M.weight_scale_inv. Both are multipliers.
//   NVFP4   M.weight, M.weight_scale and M.weight_scale_2 (ModelOpt), or
//           M.weight_packed, M.weight_scale and M.weight_global_scale (compressed-tensors)
//   MXFP4   M_blocks and M_scales

#include "base/arithmetic.h"
#include "base/dtype.h"
#include "base/error.h"
#include "checkpoint/containers/shapes.h"
#include "checkpoint/safetensors/schemes.h"
#include "encodings/fp4.h"
#include "encodings/fp8.h"

namespace bitlens {
namespace {

ScaleBlock block_setting(const Config& settings, std::string_view key) {
  const std::vector<double> sides = settings.numbers(key);
  if (sides.size() != 2)
    fail("the setting \"{}\": expected two sizes, found {}", key, sides.size());
  return {settings.with(key, sides[0]).size(key), settings.with(key, sides[1]).size(key)};
}

/// Every size of block that the settings give to any module.
std::vector<ScaleBlock> declared_blocks(const Config& settings) {
  if (settings.has("weight_block_size")) return {block_setting(settings, "weight_block_size")};
  if (!settings.has("config_groups")) return {{128, 128}};
  std::vector<ScaleBlock> blocks;
  for (const Config& group : config_groups(settings)) {
    const Config weights = group.section("weights");
    const std::string strategy = weights.text("strategy", "");
    if (strategy == "block") blocks.push_back(block_setting(weights, "block_structure"));
    if (strategy == "group") blocks.push_back({1, weights.size("group_size")});
  }
  return blocks;
}

/// The block that gives scales of this shape. Shapes alone cannot tell, as edge blocks are short.
ScaleBlock block_of(const Fp8Parts& parts, const std::vector<int64_t>& shape,
                    const Config& settings) {
  using Shape = std::vector<int64_t>;
  std::string expected = fmt::format("[1] or [{}, 1]", parts.rows);
  for (const ScaleBlock& block : declared_blocks(settings)) {
    const Shape grid = {divide_up(parts.rows, block.rows), divide_up(parts.columns, block.columns)};
    if (shape == grid) return block;
    expected +=
        fmt::format(", or {} for blocks of {}x{}", shape_text(grid), block.rows, block.columns);
  }
  if (element_count(shape) == 1) return {parts.rows, parts.columns};
  if (shape == Shape{parts.rows, 1} || shape == Shape{parts.rows}) return {1, parts.columns};
  fail("expected scales {}, found {}", expected, shape_text(shape));
}

/// Removes an entry of one number, whatever its rank.
float take_scalar(const std::string& name, RawTensors& raw) {
  const RawTensor tensor = take_raw_tensor(name, raw);
  const std::optional<DType> dtype = tensor.float_dtype();
  if (!dtype || element_count(tensor.shape) != 1)
    fail("{}: expected one float, found {} {}", name, tensor.dtype, shape_text(tensor.shape));
  return from_bits(load_bits(tensor.bytes.data(), 0, *dtype), *dtype);
}

/// Takes all but the global scale.
Fp4Parts take_nvfp4_parts(const std::string& module, const char* codes_ending, RawTensors& raw) {
  const RawTensor codes = take_raw_tensor(module + codes_ending, "U8", {-1, -1}, raw);
  const int64_t rows = codes.shape[0];
  const int64_t columns = 2 * codes.shape[1];
  if (columns % 16 != 0) fail("{} inputs do not make NVFP4's groups of 16", columns);
  const RawTensor scales =
      take_raw_tensor(module + ".weight_scale", "F8_E4M3", {rows, columns / 16}, raw);
  return {module + ".weight", rows, columns, codes.bytes, scales.bytes};
}

}  // namespace

StoredMatrixPtr take_fp8_module(const std::string& module, const Config& settings,
                                RawTensors& raw) {
  const std::string name = module + ".weight";
  if (raw.at(name).dtype != "F8_E4M3") return nullptr;
  const RawTensor codes = take_raw_tensor(name, "F8_E4M3", {-1, -1}, raw);

  const bool is_inv = raw.contains(name + "_scale_inv") ||
                      (settings.has("weight_block_size") && !raw.contains(name + "_scale"));
  const std::string scales_name = name + (is_inv ? "_scale_inv" : "_scale");
  const RawTensor scales = take_raw_tensor(scales_name, raw);
  const std::optional<DType> dtype = scales.float_dtype();
  if (!dtype) fail("{}: expected F32, BF16 or F16, found {}", scales_name, scales.dtype);

  Fp8Parts parts{.name = name,
                 .rows = codes.shape[0],
                 .columns = codes.shape[1],
                 .codes = codes.bytes,
                 .scales = scales.bytes,
                 .scale_dtype = *dtype};
  parts.block = with_context(scales_name, [&] { return block_of(parts, scales.shape, settings); });
  return fp8_matrix(std::move(parts));
}

StoredMatrixPtr take_modelopt_module(const std::string& module, const Config& settings,
                                     RawTensors& raw) {
  if (raw.at(module + ".weight").dtype != "U8") return take_fp8_module(module, settings, raw);
  Fp4Parts parts = take_nvfp4_parts(module, ".weight", raw);
  parts.global_scale = take_scalar(module + ".weight_scale_2", raw);
  return nvfp4_matrix(std::move(parts));
}

StoredMatrixPtr take_compressed_nvfp4_module(const std::string& module, RawTensors& raw) {
  Fp4Parts parts = take_nvfp4_parts(module, ".weight_packed", raw);
  parts.global_scale = 1 / take_scalar(module + ".weight_global_scale", raw);
  return nvfp4_matrix(std::move(parts));
}

StoredMatrixPtr take_mxfp4_module(const std::string& module, const Config& /*settings*/,
                                  RawTensors& raw) {
  const RawTensor blocks = take_raw_tensor(module + "_blocks", "U8", {-1, -1, -1, 16}, raw);
  const std::vector<int64_t> groups(blocks.shape.begin(), blocks.shape.end() - 1);
  const RawTensor scales = take_raw_tensor(module + "_scales", "U8", groups, raw);
  return mxfp4_matrix({module, groups[0] * groups[1], 32 * groups[2], blocks.bytes, scales.bytes});
}

}  // namespace bitlens
