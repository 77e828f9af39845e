#include "checkpoint/containers/gguf_parts.h"

#include "base/error.h"
#include "checkpoint/containers/shapes.h"

namespace bitlens {
namespace {

/// The name of part `number`, counted from 1, if `path` is named like a part.
std::optional<std::filesystem::path> part_beside(const std::filesystem::path& path,
                                                 int64_t number) {
  constexpr std::string_view kEnding = "-00000-of-00000.gguf";
  std::string name = path.filename().string();
  if (name.size() < kEnding.size()) return std::nullopt;
  const size_t start = name.size() - kEnding.size();
  for (size_t i = 0; i < kEnding.size(); ++i) {
    const char letter = name[start + i];
    if (kEnding[i] == '0' ? letter < '0' || letter > '9' : letter != kEnding[i])
      return std::nullopt;
  }
  return path.parent_path() / name.replace(start + 1, 5, fmt::format("{:05}", number));
}

int64_t split_setting(const GgufFile& file, const char* key) {
  const Json value = file.metadata.value(key, Json(0));
  if (!value.is_number_integer() || value < 0 || value > INT32_MAX)
    fail("{}: expected {} to be a count", file.path, key);
  return value.get<int64_t>();
}

}  // namespace

std::filesystem::path first_gguf_part(const std::filesystem::path& path) {
  return part_beside(path, 1).value_or(path);
}

std::vector<GgufFile> open_gguf_parts(const std::filesystem::path& path) {
  std::vector<GgufFile> parts;
  parts.push_back(GgufFile::open(path));
  const int64_t count = split_setting(parts[0], "split.count");
  if (count <= 1) return parts;

  int64_t tensors = 0;
  for (int64_t index = 0; index < count; ++index) {
    const auto part = part_beside(path, index + 1);
    if (!part)
      fail("{}: it is one of {} parts, so its name must end like -00001-of-{:05}.gguf",
           path.string(), count, count);
    if (index > 0) parts.push_back(GgufFile::open(*part));
    const int64_t number = split_setting(parts.back(), "split.no") + 1;
    const int64_t own_count = split_setting(parts.back(), "split.count");
    if (number != index + 1 || own_count != count) {
      fail("{}: expected part {} of {}, found part {} of {}", part->string(), index + 1, count,
           number, own_count);
    }
    tensors += std::ssize(parts.back().tensors);
    with_context(path.string(), [&] { check_tensor_count(tensors); });
  }
  const int64_t expected = split_setting(parts[0], "split.tensors.count");
  if (tensors != expected)
    fail("{}: expected {} tensors in its parts, found {}", path.string(), expected, tensors);
  return parts;
}

}  // namespace bitlens
