#include "quantize/gguf/gguf_settings.h"

#include "families/gguf/writing.h"

namespace bitlens {
namespace {

/// Sets a key by the type of a GgufValue.
struct KeySetter {
  GgufHeader& header;
  const std::string& key;

  void operator()(std::monostate /*unwritten*/) const {}
  void operator()(int64_t count) const { header.set_count(key, count); }
  void operator()(float number) const { header.set_number(key, number); }
  void operator()(bool flag) const { header.set_flag(key, flag); }
  void operator()(const std::string& text) const { header.set_text(key, text); }
  void operator()(const std::vector<int32_t>& counts) const { header.set_integers(key, counts); }
  void operator()(const std::vector<uint8_t>& flags) const { header.set_flags(key, flags); }
};

}  // namespace

void set_gguf_value(const std::string& key, const GgufValue& value, GgufHeader& header) {
  std::visit(KeySetter{header, key}, value);
}

std::vector<Piece> write_gguf_settings(const ModelSpec& spec, GgufHeader& header) {
  const GgufDescription description = describe_in_gguf(spec);
  for (const auto& [key, value] : description.metadata) set_gguf_value(key, value, header);
  std::vector<Piece> pieces;
  pieces.reserve(description.tensors.size());
  for (const auto& [name, values] : description.tensors)
    pieces.push_back(Piece::floats(name, {std::ssize(values)}, values));
  return pieces;
}

}  // namespace bitlens
