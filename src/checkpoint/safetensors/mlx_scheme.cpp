// MLX keeps module M as M.weight (packed codes), M.scales and, in the affine mode, M.biases.

#include "base/error.h"
#include "checkpoint/containers/shapes.h"
#include "checkpoint/safetensors/schemes.h"
#include "encodings/mlx_affine.h"
#include "encodings/mlx_float.h"

namespace bitlens {

namespace {

/// The codes and scales of a matrix, or of a stack of experts' matrices.
struct MlxTensors {
  RawTensor codes;
  RawTensor scales;
  int64_t rows = 0;
  int64_t columns = 0;
};

MlxTensors take_codes_and_scales(const std::string& module, int64_t bits, int64_t group,
                                 RawTensors& raw) {
  const RawTensor codes = take_raw_tensor(module + ".weight", raw);
  if (codes.dtype != "U32")
    fail("it is declared quantized: expected U32 codes, found {}", codes.dtype);
  const RawTensor scales = take_raw_tensor(module + ".scales", raw);
  const bool has_same_rows =
      codes.shape.size() >= 2 && scales.shape.size() == codes.shape.size() &&
      std::equal(codes.shape.begin(), codes.shape.end() - 1, scales.shape.begin());
  if (!has_same_rows || codes.bytes.size() == 0 ||
      32 * codes.shape.back() != scales.shape.back() * group * bits) {
    fail("codes {} and scales {} do not fit the declared ({} bits, group {})",
         shape_text(codes.shape), shape_text(scales.shape), bits, group);
  }
  return {codes, scales, element_count(codes.shape) / codes.shape.back(),
          scales.shape.back() * group};
}

StoredMatrixPtr take_affine_module(const std::string& module, int64_t bits, int64_t group,
                                   RawTensors& raw) {
  check_mlx_affine(bits, group);
  const MlxTensors tensors = take_codes_and_scales(module, bits, group, raw);
  const RawTensor& scales = tensors.scales;
  const std::optional<DType> dtype = scales.float_dtype();
  if (!dtype) fail("expected float scales, found {}", scales.dtype);
  const RawTensor biases = take_raw_tensor(module + ".biases", scales.dtype, scales.shape, raw);
  return mlx_affine_matrix({.rows = tensors.rows,
                            .columns = tensors.columns,
                            .bits = static_cast<int>(bits),
                            .group = static_cast<int>(group),
                            .scale_dtype = *dtype,
                            .codes = tensors.codes.bytes,
                            .scales = scales.bytes,
                            .biases = biases.bytes});
}

StoredMatrixPtr take_float_module(const std::string& module, const std::string& mode, int64_t bits,
                                  int64_t group, RawTensors& raw) {
  const Layout layout = mlx_float_layout(mode);
  if (bits != layout.bits || group != layout.sub_group)
    fail("{} has ({} bits, group {})", mode, layout.bits, layout.sub_group);
  const MlxTensors tensors = take_codes_and_scales(module, bits, group, raw);
  if (tensors.scales.dtype != "U8") fail("expected U8 scales, found {}", tensors.scales.dtype);
  return mlx_float_matrix(mode, tensors.rows, tensors.columns, tensors.codes.bytes,
                          tensors.scales.bytes);
}

/// Some mixed checkpoints list no overrides. Given the group, the shapes of the codes and scales
/// fix the width; a wrong group would then show as a matrix of the wrong shape.
std::optional<int64_t> bits_from_shapes(const std::string& module, int64_t group,
                                        const RawTensors& raw) {
  const auto scales = raw.find(module + ".scales");
  const std::vector<int64_t>& codes = raw.at(module + ".weight").shape;
  if (scales == raw.end() || scales->second.shape.empty() || codes.empty() || group < 1 ||
      group > 1024)
    return {};
  for (const int64_t bits : {2, 3, 4, 5, 6, 8}) {
    if (32 * codes.back() == scales->second.shape.back() * group * bits) return bits;
  }
  return {};
}

}  // namespace

StoredMatrixPtr take_mlx_module(const std::string& module, const Config& settings,
                                RawTensors& raw) {
  const bool has_override = settings.is_section(module);
  const bool looks_quantized =
      raw.contains(module + ".scales") || raw.at(module + ".weight").dtype == "U32";
  if (!has_override && !settings.flag(module, looks_quantized)) return nullptr;

  // An override stands alone: what it omits takes MLX's default, not the top level's value.
  const Config own = has_override ? settings.section(module) : settings;
  const std::string mode = own.text("mode", "affine");
  const Layout usual =
      mode == "affine" ? Layout{.bits = 4, .sub_group = 64} : mlx_float_layout(mode);
  const int64_t group = own.integer("group_size", usual.sub_group);
  int64_t bits = own.integer("bits", usual.bits);
  if (!has_override && mode == "affine") bits = bits_from_shapes(module, group, raw).value_or(bits);
  try {
    if (mode != "affine") return take_float_module(module, mode, bits, group, raw);
    return take_affine_module(module, bits, group, raw);
  } catch (const Error& error) {
    throw ModuleError(error.what(), fmt::format("{} ({} bits, group {})", mode, bits, group));
  }
}

}  // namespace bitlens
