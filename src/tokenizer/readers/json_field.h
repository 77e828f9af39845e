#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/files.h"

namespace bitlens {

/// A value in a JSON document, which it keeps alive. Reading it as the wrong type throws an Error
/// that gives its path, such as "model.unk_token".
class JsonField {
 public:
  /// A field that is absent.
  JsonField() = default;

  /// The root of `document`.
  explicit JsonField(Json&& document);

  /// The object in a file; absent if there is no such file.
  static JsonField read_if_exists(const std::filesystem::path& path);

  /// Whether the field is there and not null.
  bool present() const;
  bool is_string() const;
  bool is_array() const;

  /// A member of an object. Every member of an absent field is absent.
  JsonField operator[](std::string_view key) const;

  std::string_view string() const;
  int64_t integer() const;
  double number() const;

  /// These two give `fallback` for an absent field.
  std::string_view string_or(std::string_view fallback) const;
  bool boolean_or(bool fallback) const;

  std::vector<JsonField> elements() const;

  /// An object's keys and values; none for an absent field.
  std::vector<std::pair<std::string, JsonField>> members() const;

  /// These two read a long array without the cost of a field per element.
  std::vector<std::string_view> strings() const;
  std::vector<double> numbers() const;

  /// Throws an Error saying that the field's value is not supported.
  [[noreturn]] void reject() const;

  const std::string& path() const { return path_; }

 private:
  JsonField child(const Json* value, std::string path) const;
  void expect(bool satisfied, std::string_view expected) const;

  std::shared_ptr<const Json> value_;
  std::string path_;
};

}  // namespace bitlens
