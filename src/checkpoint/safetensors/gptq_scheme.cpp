// GPTQ and AWQ keep module M as M.qweight, M.qzeros and M.scales, all with the outputs last. GPTQ
// packs codes along the inputs, and AWQ along the outputs.

#include "base/arithmetic.h"
#include "base/error.h"
#include "checkpoint/safetensors/schemes.h"
#include "encodings/packed_integers.h"

namespace bitlens {
namespace {

/// Takes the scales and zeros. The width comes from their shapes, as a config may override it for
/// modules by pattern.
PackedIntegerParts take_scales_and_zeros(const std::string& module, PackedTable::Order order,
                                         RawTensors& raw) {
  const RawTensor scales = take_raw_tensor(module + ".scales", "float", {-1, -1}, raw);
  const RawTensor zeros = take_raw_tensor(module + ".qzeros", "I32", {scales.shape[0], -1}, raw);
  const int64_t rows = scales.shape[1];
  const int64_t bits = 32 * zeros.shape[1] / rows;
  if (bits < 2 || bits > 8 || bits * rows != 32 * zeros.shape[1]) {
    fail("expected zeros of 2 to 8 bits, found {} words for {} outputs", zeros.shape[1], rows);
  }
  return {.rows = rows,
          .bits = static_cast<int>(bits),
          .zeros = PackedTable{zeros.bytes, PackedTable::Along::column, order, zeros.shape[1], 1},
          .scales = scales.bytes,
          .scale_dtype = scales.float_dtype().value_or(DType::f16),
          .scales_by_group = true};
}

int64_t group_size_of(const PackedIntegerParts& parts, const Config& settings) {
  const int64_t groups =
      static_cast<int64_t>(parts.scales.size()) / size_of(parts.scale_dtype) / parts.rows;
  const int64_t declared = settings.integer("group_size", -1);
  if (declared > 0 && divide_up(parts.columns, declared) == groups) return declared;
  if (parts.columns % groups != 0)
    fail("{} inputs do not make {} groups of {}", parts.columns, groups, declared);
  return parts.columns / groups;
}

}  // namespace

StoredMatrixPtr take_gptq_module(const std::string& module, const Config& settings,
                                 RawTensors& raw) {
  std::string format = settings.text("checkpoint_format", settings.text("format", "gptq"));
  if (settings.flag("is_marlin_format", false)) format = "marlin";
  if (format != "gptq" && format != "gptq_v2")
    fail("unsupported encoding: GPTQ format \"{}\"; expected gptq or gptq_v2", format);

  PackedIntegerParts parts = take_scales_and_zeros(module, PackedTable::Order::stream, raw);
  const RawTensor codes = take_raw_tensor(module + ".qweight", "I32", {-1, parts.rows}, raw);
  parts.scheme = "gptq";
  parts.columns = 32 * codes.shape[0] / parts.bits;
  parts.group = group_size_of(parts, settings);
  parts.codes = {codes.bytes, PackedTable::Along::row, PackedTable::Order::stream, 1, parts.rows};
  parts.zero_shift = format == "gptq" ? 1 : 0;
  parts.column_groups = take_column_groups(module + ".g_idx", parts.columns, raw);
  if (parts.column_groups.empty() && settings.flag("desc_act", false) &&
      parts.group < parts.columns) {
    fail("desc_act is set, but {}.g_idx is missing", module);
  }
  return packed_integer_matrix(std::move(parts));
}

StoredMatrixPtr take_awq_module(const std::string& module, const Config& settings,
                                RawTensors& raw) {
  const std::string version = settings.text("version", settings.text("format", "gemm"));
  const std::string backend = settings.text("backend", "");
  if ((version != "gemm" && version != "GEMM") || backend == "llm-awq") {
    fail("unsupported encoding: AWQ \"{}\"; expected gemm",
         backend == "llm-awq" ? backend : version);
  }
  PackedIntegerParts parts = take_scales_and_zeros(module, PackedTable::Order::awq, raw);
  if (parts.bits != 4) fail("expected AWQ codes of 4 bits, found {}", parts.bits);
  const RawTensor codes = take_raw_tensor(module + ".qweight", "I32", {-1, parts.rows / 8}, raw);
  parts.scheme = "awq";
  parts.columns = codes.shape[0];
  parts.group = group_size_of(parts, settings);
  parts.codes = {codes.bytes, PackedTable::Along::column, PackedTable::Order::awq, parts.rows / 8,
                 1};
  return packed_integer_matrix(std::move(parts));
}

}  // namespace bitlens
