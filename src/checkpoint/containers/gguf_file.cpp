#include "checkpoint/containers/gguf_file.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/placeholder.h"
#include "checkpoint/containers/byte_reader.h"
#include "checkpoint/containers/legacy_file.h"
#include "checkpoint/containers/shapes.h"

namespace bitlens {
namespace {

using ValueType = GgufValueType;

constexpr int kMaxArrayDepth = 4;

class HeaderReader : public ByteReader {
 public:
  using ByteReader::ByteReader;

  /// A count or a dimension.
  uint64_t read_size() { return has_short_sizes ? read<uint32_t>() : read<uint64_t>(); }

  /// The length of a list whose items take a byte or more each.
  size_t read_count() {
    const uint64_t count = read_size();
    require(count);
    if (count > kMostValues - values_) fail("the header has more than {} values", kMostValues);
    values_ += count;
    return count;
  }

  std::string read_string() { return read_text(read_size()); }

  Json read_value(ValueType type, int depth = 0) {
    switch (type) {
      case ValueType::u8: return read<uint8_t>();
      case ValueType::i8: return read<int8_t>();
      case ValueType::u16: return read<uint16_t>();
      case ValueType::i16: return read<int16_t>();
      case ValueType::u32: return read<uint32_t>();
      case ValueType::i32: return read<int32_t>();
      case ValueType::u64: return read<uint64_t>();
      case ValueType::i64: return read<int64_t>();
      case ValueType::f32: return read<float>();
      case ValueType::f64: return read<double>();
      case ValueType::flag: return read_flag();
      case ValueType::text: return read_string();
      case ValueType::array: return read_array(depth + 1);
    }
    fail("unknown metadata type {} at byte {}", static_cast<uint32_t>(type), position());
  }

  bool has_short_sizes = false;  ///< As in version 1.

 private:
  bool read_flag() {
    const auto byte = read<uint8_t>();
    if (byte > 1) fail("expected a boolean of 0 or 1 at byte {}, found {}", position() - 1, byte);
    return byte == 1;
  }

  Json read_array(int depth) {
    if (depth > kMaxArrayDepth)
      fail("metadata arrays are nested more than {} deep", kMaxArrayDepth);
    const auto type = read<ValueType>();
    const size_t count = read_count();
    Json items = Json::array();
    for (size_t i = 0; i < count; ++i) items.push_back(read_value(type, depth));
    return items;
  }

  size_t values_ = 0;
};

void read_magic_and_version(const FileBytes& file, HeaderReader& reader) {
  reject_placeholder(file.text());
  if (file.size() == 0) fail("the file is empty");
  if (!std::string_view("GGUF").starts_with(file.text().substr(0, 4))) {
    fail("not a GGUF file: it does not start with \"GGUF\"");
  }
  reader.read<uint32_t>();
  const auto version = reader.read<uint32_t>();
  if (version != 0 && (version & 0xffff) == 0) fail("big-endian GGUF files are not supported");
  if (version < 1 || version > 3) fail("expected GGUF version 1 to 3, found {}", version);
  reader.has_short_sizes = version == 1;
}

GgufFile::Entry read_entry(HeaderReader& reader) {
  GgufFile::Entry entry;
  entry.name = entry.stored_name = reader.read_string();
  const auto dimensions = reader.read<uint32_t>();
  if (dimensions > kMostDimensions) {
    fail("tensor {}: expected at most {} dimensions, found {}", entry.name, kMostDimensions,
         dimensions);
  }
  for (uint32_t i = 0; i < dimensions; ++i)
    entry.shape.push_back(static_cast<int64_t>(reader.read_size()));
  std::ranges::reverse(entry.shape);
  entry.type = reader.read<uint32_t>();
  entry.offset = reader.read<uint64_t>();
  return entry;
}

int64_t data_alignment(const Json& metadata) {
  const Json value = metadata.value("general.alignment", Json(32));
  const int64_t alignment = value.is_number_integer() ? value.get<int64_t>() : 0;
  if (alignment < 1 || alignment > 1 << 30) fail("general.alignment is not a usable alignment");
  return alignment;
}

}  // namespace

Json GgufFile::leading_metadata(const std::filesystem::path& path) {
  const FileBytes bytes = FileBytes::map(path);
  Json metadata = Json::object();
  try {
    HeaderReader reader(bytes);
    read_magic_and_version(bytes, reader);
    reader.read_size();
    for (uint64_t left = reader.read_size(); left > 0; --left) {
      const std::string key = reader.read_string();
      metadata[key] = reader.read_value(reader.read<ValueType>());
    }
  } catch (const Error&) {
    return metadata;  // If the whole file is damaged too, open() will say how.
  }
  return metadata;
}

GgufFile GgufFile::open(const std::filesystem::path& path) {
  GgufFile file{.path = path.string(), .bytes = FileBytes::map(path), .metadata = Json::object()};
  with_context(path.string(), [&] {
    if (is_legacy_file(file.bytes)) return read_legacy_header(file);
    HeaderReader reader(file.bytes);
    read_magic_and_version(file.bytes, reader);
    const size_t tensor_count = reader.read_count();
    check_tensor_count(tensor_count);
    const size_t key_count = reader.read_count();
    for (size_t i = 0; i < key_count; ++i) {
      const std::string key = reader.read_string();
      if (file.metadata.contains(key)) fail("the metadata key \"{}\" appears twice", key);
      const size_t start = reader.position();
      file.metadata[key] = reader.read_value(reader.read<ValueType>());
      if (reader.has_short_sizes) continue;
      file.stored_metadata.emplace_back(key,
                                        file.bytes.slice(start, reader.position() - start, key));
    }
    for (size_t i = 0; i < tensor_count; ++i) file.tensors.push_back(read_entry(reader));

    file.alignment = data_alignment(file.metadata);
    const uint64_t data_start = round_up(static_cast<int64_t>(reader.position()), file.alignment);
    for (Entry& entry : file.tensors) {
      if (entry.offset % file.alignment != 0) {
        fail("tensor {}: expected an offset that is a multiple of {}, found {}", entry.name,
             file.alignment, entry.offset);
      }
      if (__builtin_add_overflow(entry.offset, data_start, &entry.offset)) {
        fail("tensor {}: its offset is beyond any file", entry.name);
      }
    }
  });
  return file;
}

}  // namespace bitlens
