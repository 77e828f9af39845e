#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace bitlens {

/// One level of a Protocol Buffers message. It points into the bytes that it is made from. Of a
/// field that is given twice, the last value counts. A field of the wrong type is an Error.
class ProtobufMessage {
 public:
  explicit ProtobufMessage(std::string_view bytes);

  /// An integer, enum or bool field.
  int64_t integer(uint64_t number, int64_t fallback) const;

  /// A float field; zero if absent.
  float real(uint64_t number) const;

  /// A string, bytes or message field; empty if absent.
  std::string_view bytes(uint64_t number) const;

  /// Every value of a repeated string, bytes or message field.
  std::vector<std::string_view> repeated(uint64_t number) const;

 private:
  enum class WireType : uint8_t { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

  struct Field {
    uint64_t number = 0;
    WireType type = WireType::varint;
    uint64_t integer = 0;
    std::string_view bytes;
  };

  std::vector<const Field*> find(uint64_t number, WireType type) const;

  std::vector<Field> fields_;
};

}  // namespace bitlens
