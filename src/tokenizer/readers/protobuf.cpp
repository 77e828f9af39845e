#include "tokenizer/readers/protobuf.h"

#include "base/dtype.h"
#include "base/error.h"

namespace bitlens {
namespace {

std::string_view take_wire_bytes(std::string_view& input, uint64_t size) {
  if (size > input.size()) {
    fail("invalid protobuf: a field needs {} bytes, found {}", size, input.size());
  }
  const std::string_view taken = input.substr(0, size);
  input.remove_prefix(size);
  return taken;
}

/// Seven bits a byte, lowest first. The top bit says that more follow.
uint64_t take_varint(std::string_view& input) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<unsigned char>(take_wire_bytes(input, 1)[0]);
    value |= static_cast<uint64_t>(byte & 0x7F) << shift;
    if (byte < 0x80) return value;
  }
  fail("invalid protobuf: an integer is longer than ten bytes");
}

}  // namespace

ProtobufMessage::ProtobufMessage(std::string_view bytes) {
  while (!bytes.empty()) {
    const uint64_t tag = take_varint(bytes);
    Field field{.number = tag >> 3, .type = static_cast<WireType>(tag & 7)};
    if (field.number == 0) fail("invalid protobuf: a field has the number 0");
    switch (field.type) {
      case WireType::varint: field.integer = take_varint(bytes); break;
      case WireType::fixed64: field.bytes = take_wire_bytes(bytes, 8); break;
      case WireType::delimited: field.bytes = take_wire_bytes(bytes, take_varint(bytes)); break;
      case WireType::fixed32: field.bytes = take_wire_bytes(bytes, 4); break;
      default: fail("invalid protobuf: unknown wire type {}", tag & 7);
    }
    fields_.push_back(field);
  }
}

int64_t ProtobufMessage::integer(uint64_t number, int64_t fallback) const {
  const std::vector<const Field*> found = find(number, WireType::varint);
  return found.empty() ? fallback : static_cast<int64_t>(found.back()->integer);
}

float ProtobufMessage::real(uint64_t number) const {
  const std::vector<const Field*> found = find(number, WireType::fixed32);
  return found.empty() ? 0 : load_unaligned<float>(found.back()->bytes.data());
}

std::string_view ProtobufMessage::bytes(uint64_t number) const {
  const std::vector<const Field*> found = find(number, WireType::delimited);
  return found.empty() ? std::string_view() : found.back()->bytes;
}

std::vector<std::string_view> ProtobufMessage::repeated(uint64_t number) const {
  std::vector<std::string_view> values;
  for (const Field* field : find(number, WireType::delimited)) values.push_back(field->bytes);
  return values;
}

std::vector<const ProtobufMessage::Field*> ProtobufMessage::find(uint64_t number,
                                                                 WireType type) const {
  std::vector<const Field*> found;
  for (const Field& field : fields_) {
    if (field.number != number) continue;
    if (field.type != type) fail("invalid protobuf: field {} has the wrong type", number);
    found.push_back(&field);
  }
  return found;
}

}  // namespace bitlens
