#pragma once

// Writers of the containers, from their specifications.

#include <cstring>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/text/json.h"

namespace bitlens::testing {

template <class Element>
std::string bytes_of(const std::vector<Element>& elements) {
  return {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(Element)};
}

class SafetensorsWriter {
 public:
  void add(const std::string& name, const char* dtype, const std::vector<int64_t>& shape,
           const std::string& bytes) {
    header_[name] = {{"dtype", dtype},
                     {"shape", shape},
                     {"data_offsets", {data_.size(), data_.size() + bytes.size()}}};
    data_ += bytes;
  }

  bool has(const std::string& name) const { return header_.contains(name); }

  std::string finish() const {
    const std::string header = header_.dump();
    return bytes_of<uint64_t>({header.size()}) + header + data_;
  }

 private:
  Json header_ = Json::object();
  std::string data_;
};

struct GgufTensor {
  std::string name;
  std::vector<int64_t> shape;  ///< Row-major.
  uint32_t type = 0;
  std::string bytes;
};

class GgufWriter {
 public:
  static std::string write(const Json& metadata, const std::vector<GgufTensor>& tensors,
                           uint32_t version = 3) {
    GgufWriter out(version);
    out.put(version);
    out.put_size(tensors.size());
    out.put_size(metadata.size());
    for (const auto& item : metadata.items()) {
      out.put_value(item.key());
      out.put(type_of(item.value()));
      out.put_value(item.value());
    }
    std::string data;
    for (const GgufTensor& tensor : tensors) {
      out.put_value(tensor.name);
      out.put<uint32_t>(tensor.shape.size());
      for (auto size = tensor.shape.rbegin(); size != tensor.shape.rend(); ++size)
        out.put_size(*size);
      out.put(tensor.type);
      out.put<uint64_t>(data.size());
      data += aligned(tensor.bytes);
    }
    return aligned(out.header_) + data;
  }

 private:
  explicit GgufWriter(uint32_t version) : version_(version) {}

  static std::string aligned(const std::string& bytes) {
    return bytes + std::string(-bytes.size() % 32, '\0');
  }

  static uint32_t type_of(const Json& value) {
    if (value.is_number()) return value.is_number_integer() ? 5 : 6;
    if (value.is_boolean()) return 7;
    return value.is_string() ? 8 : 9;
  }

  template <class Number>
  void put(Number number) {
    header_ += bytes_of<Number>({number});
  }

  void put_size(uint64_t size) { version_ == 1 ? put<uint32_t>(size) : put(size); }

  void put_value(const Json& value) {
    if (value.is_number())
      return value.is_number_integer() ? put(value.get<int32_t>()) : put(value.get<float>());
    if (value.is_boolean()) return put<uint8_t>(value.get<bool>() ? 1 : 0);
    if (value.is_string()) {
      put_size(value.get<std::string>().size());
      header_ += value.get<std::string>();
      return;
    }
    put(type_of(value.at(0)));
    put_size(value.size());
    for (const Json& item : value) put_value(item);
  }

  uint32_t version_;
  std::string header_ = "GGUF";
};

}  // namespace bitlens::testing
