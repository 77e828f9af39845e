#pragma once

// Checked reading of JSON: of configs, tokenizers, the hub's answers and the server's requests.

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/text/json.h"
#include "bitlens/error.h"

namespace bitlens {

/// A value that is not what its reader needs. The message starts with the path, unless that is
/// empty.
class JsonError : public Error {
 public:
  JsonError(std::string value_path, std::string_view reason);

  std::string path;
};

/// A place in a JSON document, which it keeps alive. A null counts as absent. Reading it as the
/// wrong type, or with no fallback when it is absent, throws a JsonError such as
/// `model.unk_token: expected a string, found 3`.
template <class Tree>
class BasicJsonField {
 public:
  /// A field that is absent.
  BasicJsonField() = default;

  /// The root of a document. Its path is empty.
  explicit BasicJsonField(Tree&& document);
  explicit BasicJsonField(std::shared_ptr<const Tree> document) : value_(std::move(document)) {}

  /// The root of a JSON text.
  static BasicJsonField parse(std::string_view text);

  /// Such as "messages[2].role".
  const std::string& path() const { return path_; }

  /// This value, which errors are to call `path`.
  BasicJsonField named(std::string path) const { return child(value_.get(), std::move(path)); }

  /// The value itself, unchecked: null if it is absent.
  const Tree& json() const;

  bool present() const;
  bool is_number() const;
  bool is_string() const;
  bool is_array() const;
  bool is_object() const;

  /// Whether it is the string `text`.
  bool equals(std::string_view text) const;

  /// Whether it is an object with `key`, even as a null.
  bool contains(std::string_view key) const;

  /// The length of an array or the count of an object's keys; 0 if absent, and 1 for a scalar.
  size_t size() const;

  const std::string& string() const;
  std::string_view string_or(std::string_view fallback) const;
  bool boolean_or(bool fallback) const;

  /// A number that is written with no fraction or exponent.
  int64_t integer() const;
  int64_t integer(int64_t least, int64_t most, std::optional<int64_t> fallback = {}) const;

  /// A finite number.
  double number() const;
  double number(double least, double most, std::optional<double> fallback = {}) const;

  /// A member of an object. Every member of an absent field is absent.
  BasicJsonField operator[](std::string_view key) const;

  /// An element of an array; absent past its end.
  BasicJsonField element(size_t index) const;

  /// Every element of an array, which must be present.
  std::vector<BasicJsonField> elements() const;

  /// An object's keys and values; none for an absent field.
  std::vector<std::pair<std::string, BasicJsonField>> members() const;

  /// An object's keys, but for those of nulls; none for an absent field.
  std::vector<std::string> keys() const;

  // An array of one type, without the cost of a field for each element.
  std::vector<std::string_view> strings() const;
  std::vector<double> numbers() const;
  std::vector<int64_t> integers(int64_t least, int64_t most) const;

  /// Throws "PATH: `reason`".
  [[noreturn]] void refuse(std::string_view reason) const;

  /// Throws "PATH: expected `what`, found VALUE".
  [[noreturn]] void expected(std::string_view what) const;

  /// Throws "PATH: VALUE is not supported".
  [[noreturn]] void unsupported() const;

  /// Runs `work`, and makes any Error that it throws one about this value.
  template <class Work>
  auto blame(const Work& work) const {
    try {
      return work();
    } catch (const Error& error) {
      refuse(error.what());
    }
  }

 private:
  BasicJsonField child(const Tree* value, std::string path) const;
  std::string excerpt() const;

  std::shared_ptr<const Tree> value_;
  std::string path_;
};

/// A JSON object that remembers which keys have been read, so that none is ignored in silence.
template <class Tree>
class TrackedObject {
 public:
  /// Throws unless `object` is an object or absent.
  explicit TrackedObject(BasicJsonField<Tree> object);

  BasicJsonField<Tree> operator[](std::string_view key);

  /// Looking into this marks nothing as read.
  const BasicJsonField<Tree>& object() const { return object_; }

  /// Counts keys that cannot change a result as read.
  void ignore(std::initializer_list<std::string_view> keys);

  /// The members that are present and have not been read.
  std::vector<BasicJsonField<Tree>> unread() const;

 private:
  BasicJsonField<Tree> object_;
  std::vector<std::string> read_keys_;
};

/// Its members come sorted by key.
using JsonField = BasicJsonField<Json>;

/// Its members come as they were written.
using OrderedJsonField = BasicJsonField<OrderedJson>;

extern template class BasicJsonField<Json>;
extern template class BasicJsonField<OrderedJson>;
extern template class TrackedObject<Json>;
extern template class TrackedObject<OrderedJson>;

/// The object in a model's file, as read_json_object() reads it.
JsonField read_json_file(const std::filesystem::path& path);

/// The object in a file that a model may lack, in which case it is absent.
JsonField read_optional_json_file(const std::filesystem::path& path);

}  // namespace bitlens
