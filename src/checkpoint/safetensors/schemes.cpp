#include "checkpoint/safetensors/schemes.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "checkpoint/containers/shapes.h"

namespace bitlens {

std::vector<Config> config_groups(const Config& settings) {
  constexpr size_t kMostGroups = 256;
  const Config all = settings.section("config_groups");
  if (all.key_count() > kMostGroups) fail("expected at most {} config_groups", kMostGroups);
  std::vector<Config> groups;
  groups.reserve(all.key_count());
  for (const std::string& key : all.keys()) groups.push_back(all.section(key));
  return groups;
}

void drop_activation_scales(RawTensors& raw) {
  static constexpr std::string_view kEndings[] = {".activation_scale",  ".input_global_scale",
                                                  ".input_scale",       ".input_scale_ub",
                                                  ".input_zero_point",  ".output_scale",
                                                  ".output_zero_point", ".q_scale",
                                                  ".k_scale",           ".v_scale",
                                                  ".kv_scale",          ".prob_scale",
                                                  ".k_zero_point",      ".v_zero_point"};
  std::erase_if(raw, [](const auto& entry) {
    return std::ranges::any_of(
        kEndings, [&](std::string_view ending) { return entry.first.ends_with(ending); });
  });
}

RawTensor take_raw_tensor(const std::string& name, RawTensors& raw) {
  auto node = raw.extract(name);
  if (node.empty()) fail("it is quantized, but {} is missing", name);
  return std::move(node.mapped());
}

RawTensor take_raw_tensor(const std::string& name, std::string_view dtype,
                          const std::vector<int64_t>& shape, RawTensors& raw) {
  RawTensor tensor = take_raw_tensor(name, raw);
  const auto fits = [](int64_t found, int64_t wanted) {
    return wanted < 0 ? found > 0 : found == wanted;
  };
  const bool has_dtype =
      dtype == "float" ? tensor.float_dtype().has_value() : tensor.dtype == dtype;
  if (!has_dtype || !std::ranges::equal(tensor.shape, shape, fits)) {
    fail("{}: expected {} {}, found {} {}", name, dtype, shape_text(shape), tensor.dtype,
         shape_text(tensor.shape));
  }
  return tensor;
}

std::vector<int32_t> take_column_groups(const std::string& name, int64_t columns, RawTensors& raw) {
  if (!raw.contains(name)) return {};
  const FileBytes bytes = take_raw_tensor(name, "I32", {columns}, raw).bytes;
  std::vector<int32_t> groups(columns);
  std::memcpy(groups.data(), bytes.data(), bytes.size());
  return groups;
}

}  // namespace bitlens
