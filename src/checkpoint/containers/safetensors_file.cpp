#include "checkpoint/containers/safetensors_file.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/dtype.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/placeholder.h"
#include "base/text/json.h"
#include "checkpoint/containers/extents.h"
#include "checkpoint/containers/shapes.h"

namespace bitlens {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kIndexName = "model.safetensors.index.json";

int element_bits(const std::string& dtype) {
  static const std::map<std::string, int> kBits = {
      {"F4", 4},          {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"BOOL", 8},    {"U8", 8},
      {"I8", 8},          {"F8_E4M3", 8}, {"F8_E5M2", 8}, {"F8_E8M0", 8}, {"F8_E4M3FNUZ", 8},
      {"F8_E5M2FNUZ", 8}, {"U16", 16},    {"I16", 16},    {"F16", 16},    {"BF16", 16},
      {"U32", 32},        {"I32", 32},    {"F32", 32},    {"U64", 64},    {"I64", 64},
      {"F64", 64},        {"C64", 64}};
  const auto found = kBits.find(dtype);
  if (found == kBits.end()) fail("unsupported encoding \"{}\"", dtype);
  return found->second;
}

std::vector<int64_t> sizes_at(const Json& entry, const char* key) {
  const auto is_size = [](const Json& item) {
    return item.is_number_unsigned() && item < 1LL << 60;
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), is_size)) {
    fail("expected \"{}\" to be a list of sizes", key);
  }
  return list->get<std::vector<int64_t>>();
}

RawTensor read_raw_tensor(const Json& entry, const FileBytes& file, size_t data_start) {
  if (!entry.contains("dtype") || !entry["dtype"].is_string()) fail("it has no dtype");
  RawTensor tensor{.dtype = entry["dtype"], .shape = sizes_at(entry, "shape")};
  if (tensor.shape.size() > kMostDimensions)
    fail("expected at most {} dimensions, found {}", kMostDimensions, tensor.shape.size());
  const std::vector<int64_t> range = sizes_at(entry, "data_offsets");
  const int64_t bits = element_count(tensor.shape) * element_bits(tensor.dtype);
  if (bits % 8 != 0) fail("{} {} is not whole bytes", tensor.dtype, shape_text(tensor.shape));
  const int64_t size = bits / 8;
  if (range.size() != 2 || range[1] - range[0] != size) {
    fail("expected {} bytes for {} {}, found the range {}", size, tensor.dtype,
         shape_text(tensor.shape), shape_text(range));
  }
  tensor.bytes = file.slice(data_start + range[0], size, "its data");
  return tensor;
}

/// The format gives every byte to exactly one tensor. Spare ones betray a name that appears twice,
/// or a download that was resumed at the wrong place. Zeros are taken for a writer's padding.
void check_coverage(const RawTensors& tensors, const FileBytes& file, size_t data_start) {
  std::vector<Extent> extents;
  for (const auto& [name, tensor] : tensors) {
    const auto start = static_cast<uint64_t>(tensor.bytes.data() - file.data());
    extents.push_back({name, start, tensor.bytes.size()});
  }
  for (const Extent& gap : gaps_between(std::move(extents), data_start, file.size())) {
    if (file.text().substr(gap.start, gap.size).find_first_not_of('\0') != std::string::npos)
      fail("the file is damaged: {} bytes from byte {} belong to no tensor", gap.size, gap.start);
  }
}

std::set<std::string> indexed_shards(const fs::path& index_path) {
  const Json weight_map = read_json_object(index_path).value("weight_map", Json());
  if (!weight_map.is_object()) fail("{}: it has no \"weight_map\"", index_path.string());
  std::set<std::string> shards;
  for (const Json& shard : weight_map) {
    const fs::path name = shard.is_string() ? shard.get<std::string>() : "";
    if (name.empty() || name != name.filename()) {
      fail("{}: {} is not the name of a file in its folder", index_path.string(), shard.dump());
    }
    shards.insert(name.string());
  }
  return shards;
}

/// Throws unless shards named "...-00002-of-00005.safetensors" are all there.
void check_shard_count(const std::set<std::string>& shards, const fs::path& folder) {
  const std::string& name = *shards.begin();
  const size_t marker = name.rfind("-of-");
  if (marker == std::string::npos) return;
  const size_t expected = std::strtoul(name.c_str() + marker + 4, nullptr, 10);
  if (shards.size() < expected) {
    fail("{}: weight files are missing: expected {} shards, found {}", folder.string(), expected,
         shards.size());
  }
}

std::set<std::string> present_shards(const fs::path& folder) {
  if (fs::exists(folder / "model.safetensors")) return {"model.safetensors"};
  std::set<std::string> shards;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    const bool is_weights =
        name.starts_with("model") || name.starts_with("weights") || name.starts_with("gptq_model");
    if (is_weights && name.ends_with(".safetensors")) shards.insert(name);
  }
  if (shards.empty()) {
    fail("{}: weight files are missing: found no model*.safetensors", folder.string());
  }
  check_shard_count(shards, folder);
  return shards;
}

std::set<std::string> shards_to_read(const fs::path& folder) {
  const fs::path index = folder / kIndexName;
  if (!fs::exists(index)) return present_shards(folder);
  std::set<std::string> shards = indexed_shards(index);
  const auto is_present = [&](const std::string& shard) { return fs::exists(folder / shard); };
  if (std::ranges::none_of(shards, is_present)) {
    // Converters copy the source model's index beside shards of their own.
    shards = present_shards(folder);
    log(LogLevel::warning, "{} lists only absent files; reading those present", index.string());
  }
  const auto absent = std::ranges::find_if_not(shards, is_present);
  if (absent != shards.end()) {
    fail("{}: weight files are missing: the index lists {}", folder.string(), *absent);
  }
  return shards;
}

}  // namespace

std::optional<DType> RawTensor::float_dtype() const {
  if (dtype == "F32") return DType::f32;
  if (dtype == "BF16") return DType::bf16;
  if (dtype == "F16") return DType::f16;
  return std::nullopt;
}

RawTensors read_safetensors_file(const fs::path& path) {
  const FileBytes file = FileBytes::map(path);
  return with_context(path.string(), [&] {
    reject_placeholder(file.text());
    const auto header_size = load_unaligned<uint64_t>(file.slice(0, 8, "the header").data());
    if (file.size() > 8 && file.text()[8] != '{') fail("not a safetensors file: it has no header");
    const std::string_view text = file.slice(8, header_size, "the header").text();
    if (header_size > kMostHeaderBytes)
      fail("expected a header of at most {} bytes, found {}", kMostHeaderBytes, header_size);
    const Json header = parse_json(text);

    RawTensors tensors;
    for (const auto& item : header.items()) {
      if (item.key() == "__metadata__") continue;
      tensors[item.key()] = with_context("tensor " + item.key(), [&] {
        return read_raw_tensor(item.value(), file, 8 + header_size);
      });
    }
    check_coverage(tensors, file, 8 + header_size);
    return tensors;
  });
}

RawTensors read_safetensors_folder(const fs::path& folder) {
  RawTensors tensors;
  for (const std::string& shard : shards_to_read(folder)) {
    RawTensors more = read_safetensors_file(folder / shard);
    tensors.merge(more);  // It leaves behind the names that were taken.
    if (!more.empty()) {
      fail("{}: tensor {} is in another shard too", (folder / shard).string(), more.begin()->first);
    }
    with_context(folder.string(), [&] { check_tensor_count(tensors.size()); });
  }
  return tensors;
}

}  // namespace bitlens
