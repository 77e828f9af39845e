#include "quantize/gguf/gguf_header.h"

#include "base/arithmetic.h"
#include "checkpoint/containers/gguf_file.h"
#include "encodings/ggml_types.h"

namespace bitlens {
namespace {

constexpr int64_t kGgufAlignment = 32;

template <class Number>
std::string little_endian(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string with_length(std::string_view text) {
  return little_endian<uint64_t>(text.size()).append(text);
}

std::string array_start(GgufValueType type, uint64_t count) {
  return little_endian(GgufValueType::array) + little_endian(type) + little_endian(count);
}

template <class Number>
std::string array_of(GgufValueType type, std::span<const Number> values) {
  return array_start(type, values.size())
      .append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

}  // namespace

void GgufHeader::set_count(const std::string& key, int64_t value) {
  values_[key] = little_endian(GgufValueType::u32) + little_endian(static_cast<uint32_t>(value));
}

void GgufHeader::set_number(const std::string& key, float value) {
  values_[key] = little_endian(GgufValueType::f32) + little_endian(value);
}

void GgufHeader::set_flag(const std::string& key, bool value) {
  values_[key] = little_endian(GgufValueType::flag) + little_endian(value);
}

void GgufHeader::set_text(const std::string& key, std::string_view value) {
  values_[key] = little_endian(GgufValueType::text) + with_length(value);
}

void GgufHeader::set_integers(const std::string& key, std::span<const int32_t> values) {
  values_[key] = array_of(GgufValueType::i32, values);
}

void GgufHeader::set_numbers(const std::string& key, std::span<const float> values) {
  values_[key] = array_of(GgufValueType::f32, values);
}

void GgufHeader::set_flags(const std::string& key, std::span<const uint8_t> values) {
  values_[key] = array_of(GgufValueType::flag, values);
}

void GgufHeader::set_texts(const std::string& key, std::span<const std::string> values) {
  std::string& bytes = values_[key] = array_start(GgufValueType::text, values.size());
  for (const std::string& value : values) bytes += with_length(value);
}

void GgufHeader::set_stored(const std::string& key, std::string_view bytes) {
  values_[key] = bytes;
}

void GgufHeader::start_file(std::span<Piece> pieces, StagedFile& file) const {
  std::string header = "GGUF" + little_endian<uint32_t>(3) +
                       little_endian<uint64_t>(pieces.size()) +
                       little_endian<uint64_t>(values_.size());
  // Viewers read from the start, and the vocabulary is long.
  for (const bool is_general : {true, false}) {
    for (const auto& [key, value] : values_) {
      if (key.starts_with("general.") == is_general) header += with_length(key) + value;
    }
  }
  uint64_t size = 0;
  for (Piece& piece : pieces) {
    OutputTensor& tensor = piece.tensors[0];
    tensor.offset = size;
    size += round_up(static_cast<int64_t>(piece.bytes()), kGgufAlignment);
    header += with_length(tensor.name) + little_endian<uint32_t>(tensor.shape.size());
    for (auto extent = tensor.shape.rbegin(); extent != tensor.shape.rend(); ++extent)
      header += little_endian(*extent);
    header += little_endian(find_ggml_type_named(tensor.type)->id) + little_endian(tensor.offset);
  }
  header.resize(round_up(std::ssize(header), kGgufAlignment));
  for (Piece& piece : pieces) piece.tensors[0].offset += header.size();
  file.append(header);
  file.resize(header.size() + size);
}

}  // namespace bitlens
