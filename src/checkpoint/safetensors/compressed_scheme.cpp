// compressed-tensors' pack-quantized format keeps module M as M.weight_packed, M.weight_scale and
// M.weight_shape, with M.weight_zero_point if it is asymmetric. Its floats are in
// float_schemes.cpp.

#include <algorithm>

#include "base/arithmetic.h"
#include "base/dtype.h"
#include "base/error.h"
#include "checkpoint/safetensors/schemes.h"
#include "encodings/packed_integers.h"

namespace bitlens {
namespace {

using Order = PackedTable::Order;

int64_t take_true_columns(const std::string& module, RawTensors& raw) {
  const std::string name = module + ".weight_shape";
  const bool is_narrow = raw.contains(name) && raw.at(name).dtype == "I32";
  const FileBytes shape = take_raw_tensor(name, is_narrow ? "I32" : "I64", {2}, raw).bytes;
  const int64_t columns = is_narrow ? load_unaligned<int32_t>(shape.data() + 4)
                                    : load_unaligned<int64_t>(shape.data() + 8);
  if (columns < 1 || columns > kWholeRow) fail("{} gives {} inputs", name, columns);
  return columns;
}

/// Sets the width, group size and order that `weights` declares, if the shapes bear them out.
bool adopt_settings(const Config& weights, int64_t words, int64_t groups,
                    PackedIntegerParts& parts) {
  const std::string strategy = weights.text("strategy", "group");
  const int64_t bits = weights.integer("num_bits", 0);
  if (weights.text("type", "int") != "int" || (strategy != "group" && strategy != "channel") ||
      bits < 2 || bits > 8)
    return false;
  const int64_t group = strategy == "group" ? weights.size("group_size") : parts.columns;
  for (const Order order : {Order::stream, Order::whole_words}) {
    if (PackedTable::words_for(parts.columns, static_cast<int>(bits), order) != words ||
        divide_up(parts.columns, group) != groups)
      continue;
    parts.bits = static_cast<int>(bits);
    parts.group = group;
    parts.codes.order = order;
    return true;
  }
  return false;
}

/// Targets may be class names or Python's patterns, so the shapes choose among the groups of
/// settings, with those that name the module first. Returns the chosen ones.
Config adopt_config_group(const std::string& module, const Config& settings, int64_t words,
                          int64_t groups, PackedIntegerParts& parts) {
  std::vector<Config> fitting;
  for (const Config& group : config_groups(settings)) {
    if (adopt_settings(group.section("weights"), words, groups, parts)) fitting.push_back(group);
  }
  if (!fitting.empty()) {
    // A list of targets may name every module, so it is searched only if there is a choice.
    const auto names_it = [&](const Config& group) { return group.lists("targets", module); };
    const auto named = fitting.size() > 1 ? std::ranges::find_if(fitting, names_it) : fitting.end();
    Config weights = (named != fitting.end() ? *named : fitting[0]).section("weights");
    adopt_settings(weights, words, groups, parts);
    return weights;
  }
  fail(
      "no entry of config_groups has integers by group or channel that put {} inputs in {} words "
      "and {} groups",
      parts.columns, words, groups);
}

}  // namespace

void check_compressed_settings(const Config& settings) {
  constexpr std::string_view kFormats[] = {"pack-quantized", "float-quantized", "naive-quantized",
                                           "nvfp4-pack-quantized", "mixed-precision"};
  const std::string format = settings.text("format", "pack-quantized");
  if (std::ranges::count(kFormats, format) == 0) {
    fail(
        "unsupported encoding: compressed-tensors \"{}\"; expected pack-quantized, "
        "float-quantized or nvfp4-pack-quantized",
        format);
  }
  if (!settings.section("transform_config").keys().empty())
    fail("unsupported encoding: compressed-tensors with a transform_config");
}

StoredMatrixPtr take_compressed_module(const std::string& module, const Config& settings,
                                       RawTensors& raw) {
  if (raw.at(module + ".weight_packed").dtype == "U8")
    return take_compressed_nvfp4_module(module, raw);
  const RawTensor codes = take_raw_tensor(module + ".weight_packed", "I32", {-1, -1}, raw);
  const RawTensor scales =
      take_raw_tensor(module + ".weight_scale", "float", {codes.shape[0], -1}, raw);
  const int64_t groups = scales.shape[1];
  PackedIntegerParts parts;
  parts.scheme = "packed";
  parts.rows = codes.shape[0];
  parts.columns = take_true_columns(module, raw);
  parts.codes = {codes.bytes, PackedTable::Along::row, Order::stream, codes.shape[1], 1};
  parts.scales = scales.bytes;
  parts.scale_dtype = scales.float_dtype().value_or(DType::f16);
  const Config weights = adopt_config_group(module, settings, codes.shape[1], groups, parts);
  if (!weights.flag("symmetric", true) || raw.contains(module + ".weight_zero_point")) {
    const int64_t words = PackedTable::words_for(parts.rows, parts.bits, parts.codes.order);
    const RawTensor zeros =
        take_raw_tensor(module + ".weight_zero_point", "I32", {words, groups}, raw);
    parts.zeros = {zeros.bytes, PackedTable::Along::column, parts.codes.order, 1, groups};
  }
  parts.column_groups = take_column_groups(module + ".weight_g_idx", parts.columns, raw);
  return packed_integer_matrix(std::move(parts));
}

}  // namespace bitlens
