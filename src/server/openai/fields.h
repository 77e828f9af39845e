#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/files.h"
#include "bitlens/error.h"

namespace bitlens::server {

/// Compact JSON, with U+FFFD for any bytes that are not UTF-8.
std::string spell(const OrderedJson& value);

/// A value in a request, with checked access. Errors are ApiErrors that name it by its path.
class Field {
 public:
  Field(const OrderedJson& value, std::string path) : value_(&value), path_(std::move(path)) {}

  /// Null counts as absent.
  explicit operator bool() const { return !value_->is_null(); }
  const OrderedJson& json() const { return *value_; }
  const std::string& path() const { return path_; }

  std::string text() const;
  bool flag(bool fallback) const;
  int64_t integer(int64_t least, int64_t most, std::optional<int64_t> fallback = {}) const;
  double number(double least, double most, std::optional<double> fallback = {}) const;

  /// These two are empty if it is absent.
  std::vector<Field> items() const;
  std::vector<std::pair<std::string, Field>> members() const;

  /// Throws: "PATH: expected `what`, found ...".
  [[noreturn]] void expected(std::string_view what) const;
  [[noreturn]] void refuse(std::string_view reason) const;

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
  const OrderedJson* value_;
  std::string path_;
};

/// An object in a request, which knows which of its members have been asked for.
class Fields {
 public:
  /// An absent object has no members.
  explicit Fields(Field object);

  Field operator[](const std::string& name);

  /// Accepts members that cannot change a reply.
  void pass_over(std::initializer_list<const char*> names);

  /// Throws, naming it, for a member that nothing has asked for.
  void refuse_the_rest() const;

 private:
  Field object_;
  std::set<std::string> asked_;
};

}  // namespace bitlens::server
