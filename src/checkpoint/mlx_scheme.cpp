// MLX keeps module M as M.weight (packed codes), M.scales and M.biases.

#include "base/error.h"
#include "checkpoint/containers/shapes.h"
#include "checkpoint/schemes.h"
#include "encodings/mlx_affine.h"

namespace bitlens {

namespace {

StoredMatrixPtr take_affine_module(const std::string& module, int64_t bits, int64_t group,
                                   RawTensors& raw) {
  check_mlx_affine(bits, group);
  const RawTensor codes = take_raw_tensor(module + ".weight", raw);
  if (codes.dtype != "U32")
    fail("it is declared quantized: expected U32 codes, found {}", codes.dtype);
  const RawTensor scales = take_raw_tensor(module + ".scales", raw);
  const RawTensor biases = take_raw_tensor(module + ".biases", raw);
  if (!scales.float_dtype() || biases.dtype != scales.dtype || biases.shape != scales.shape) {
    fail("expected scales and biases of one shape and float type, found {} {} and {} {}",
         scales.dtype, shape_text(scales.shape), biases.dtype, shape_text(biases.shape));
  }
  if (codes.shape.size() != 2 || scales.shape.size() != 2 || codes.bytes.size() == 0 ||
      codes.shape[0] != scales.shape[0] || 32 * codes.shape[1] != scales.shape[1] * group * bits) {
    fail("codes {} and scales {} do not fit the declared ({} bits, group {})",
         shape_text(codes.shape), shape_text(scales.shape), bits, group);
  }
  return mlx_affine_matrix({.rows = codes.shape[0],
                            .columns = scales.shape[1] * group,
                            .bits = static_cast<int>(bits),
                            .group = static_cast<int>(group),
                            .scale_dtype = *scales.float_dtype(),
                            .codes = codes.bytes,
                            .scales = scales.bytes,
                            .biases = biases.bytes});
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
  const int64_t bits = own.integer("bits", 4);
  const int64_t group = own.integer("group_size", 64);
  try {
    if (mode != "affine") fail("unsupported encoding: MLX mode \"{}\"; expected \"affine\"", mode);
    return take_affine_module(module, bits, group, raw);
  } catch (const Error& error) {
    throw ModuleError(error.what(), fmt::format("{} ({} bits, group {})", mode, bits, group));
  }
}

}  // namespace bitlens
