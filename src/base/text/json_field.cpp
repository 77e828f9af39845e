#include "base/text/json_field.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "base/files.h"

namespace bitlens {
namespace {

template <class Tree>
bool is_integer_within(const Tree& value, int64_t least, int64_t most) {
  if (!value.is_number_integer()) return false;
  if (value.is_number_unsigned() && value.template get<uint64_t>() > INT64_MAX) return false;
  const auto integer = value.template get<int64_t>();
  return integer >= least && integer <= most;
}

}  // namespace

JsonError::JsonError(std::string value_path, std::string_view reason)
    : Error(value_path.empty() ? std::string(reason) : fmt::format("{}: {}", value_path, reason)),
      path(std::move(value_path)) {}

template <class Tree>
BasicJsonField<Tree>::BasicJsonField(Tree&& document)
    : value_(std::make_shared<Tree>(std::move(document))) {}

template <class Tree>
BasicJsonField<Tree> BasicJsonField<Tree>::parse(std::string_view text) {
  if constexpr (std::is_same_v<Tree, OrderedJson>) {
    return BasicJsonField(parse_ordered_json(text));
  } else {
    return BasicJsonField(parse_json(text));
  }
}

template <class Tree>
const Tree& BasicJsonField<Tree>::json() const {
  static const Tree kAbsent;
  return value_ ? *value_ : kAbsent;
}

template <class Tree>
bool BasicJsonField<Tree>::present() const {
  return !json().is_null();
}

template <class Tree>
bool BasicJsonField<Tree>::is_number() const {
  return json().is_number();
}

template <class Tree>
bool BasicJsonField<Tree>::is_string() const {
  return json().is_string();
}

template <class Tree>
bool BasicJsonField<Tree>::is_array() const {
  return json().is_array();
}

template <class Tree>
bool BasicJsonField<Tree>::is_object() const {
  return json().is_object();
}

template <class Tree>
bool BasicJsonField<Tree>::equals(std::string_view text) const {
  return is_string() && string() == text;
}

template <class Tree>
bool BasicJsonField<Tree>::contains(std::string_view key) const {
  return json().contains(key);
}

template <class Tree>
size_t BasicJsonField<Tree>::size() const {
  return json().size();
}

template <class Tree>
const std::string& BasicJsonField<Tree>::string() const {
  if (!is_string()) expected("a string");
  return value_->template get_ref<const std::string&>();
}

template <class Tree>
std::string_view BasicJsonField<Tree>::string_or(std::string_view fallback) const {
  return present() ? std::string_view(string()) : fallback;
}

template <class Tree>
bool BasicJsonField<Tree>::boolean_or(bool fallback) const {
  if (!present()) return fallback;
  if (!value_->is_boolean()) expected("true or false");
  return value_->template get<bool>();
}

template <class Tree>
int64_t BasicJsonField<Tree>::integer() const {
  if (!is_integer_within(json(), INT64_MIN, INT64_MAX)) expected("an integer");
  return value_->template get<int64_t>();
}

template <class Tree>
int64_t BasicJsonField<Tree>::integer(int64_t least, int64_t most,
                                      std::optional<int64_t> fallback) const {
  if (!present() && fallback) return *fallback;
  if (!is_integer_within(json(), least, most))
    expected(fmt::format("a whole number from {} to {}", least, most));
  return integer();
}

template <class Tree>
double BasicJsonField<Tree>::number() const {
  if (!is_number() || !std::isfinite(value_->template get<double>())) expected("a number");
  return value_->template get<double>();
}

template <class Tree>
double BasicJsonField<Tree>::number(double least, double most,
                                    std::optional<double> fallback) const {
  if (!present() && fallback) return *fallback;
  if (!is_number() || number() < least || number() > most)
    expected(fmt::format("a number from {} to {}", least, most));
  return number();
}

template <class Tree>
BasicJsonField<Tree> BasicJsonField<Tree>::operator[](std::string_view key) const {
  if (present() && !is_object()) expected("an object");
  const auto member = json().find(key);
  return child(member == json().end() ? nullptr : &*member,
               path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key));
}

template <class Tree>
BasicJsonField<Tree> BasicJsonField<Tree>::element(size_t index) const {
  if (!is_array()) expected("an array");
  return child(index < size() ? &(*value_)[index] : nullptr, fmt::format("{}[{}]", path_, index));
}

template <class Tree>
std::vector<BasicJsonField<Tree>> BasicJsonField<Tree>::elements() const {
  if (!is_array()) expected("an array");
  std::vector<BasicJsonField> fields(size());
  for (size_t index = 0; index < fields.size(); ++index) fields[index] = element(index);
  return fields;
}

template <class Tree>
std::vector<std::pair<std::string, BasicJsonField<Tree>>> BasicJsonField<Tree>::members() const {
  if (present() && !is_object()) expected("an object");
  const std::string prefix = path_.empty() ? "" : path_ + ".";
  std::vector<std::pair<std::string, BasicJsonField>> fields;
  for (auto member = json().begin(); member != json().end(); ++member)
    fields.emplace_back(member.key(), child(&*member, prefix + member.key()));
  return fields;
}

template <class Tree>
std::vector<std::string> BasicJsonField<Tree>::keys() const {
  if (present() && !is_object()) expected("an object");
  std::vector<std::string> names;
  for (auto member = json().begin(); member != json().end(); ++member) {
    if (!member->is_null()) names.push_back(member.key());
  }
  return names;
}

template <class Tree>
std::vector<std::string_view> BasicJsonField<Tree>::strings() const {
  if (!is_array()) expected("a list of strings");
  std::vector<std::string_view> values;
  values.reserve(size());
  for (const Tree& item : *value_) {
    if (!item.is_string()) child(&item, path_).expected("a list of strings only");
    values.emplace_back(item.template get_ref<const std::string&>());
  }
  return values;
}

template <class Tree>
std::vector<double> BasicJsonField<Tree>::numbers() const {
  if (!is_array()) expected("a list of numbers");
  std::vector<double> values;
  values.reserve(size());
  for (const Tree& item : *value_) {
    if (!item.is_number()) child(&item, path_).expected("a list of numbers only");
    values.push_back(item.template get<double>());
  }
  return values;
}

template <class Tree>
std::vector<int64_t> BasicJsonField<Tree>::integers(int64_t least, int64_t most) const {
  if (!is_array()) expected("a list of whole numbers");
  std::vector<int64_t> values;
  values.reserve(size());
  for (const Tree& item : *value_) values.push_back(child(&item, path_).integer(least, most));
  return values;
}

template <class Tree>
void BasicJsonField<Tree>::refuse(std::string_view reason) const {
  throw JsonError(path_, reason);
}

template <class Tree>
void BasicJsonField<Tree>::expected(std::string_view what) const {
  refuse(fmt::format("expected {}, found {}", what, excerpt()));
}

template <class Tree>
void BasicJsonField<Tree>::unsupported() const {
  refuse(excerpt() + " is not supported");
}

template <class Tree>
BasicJsonField<Tree> BasicJsonField<Tree>::child(const Tree* value, std::string path) const {
  BasicJsonField field(std::shared_ptr<const Tree>(value_, value));
  field.path_ = std::move(path);
  return field;
}

template <class Tree>
std::string BasicJsonField<Tree>::excerpt() const {
  constexpr size_t kLongest = 60;
  if (!present()) return "nothing";
  const std::string text = value_->dump(-1, ' ', false, Tree::error_handler_t::replace);
  return text.size() > kLongest ? text.substr(0, kLongest) + "..." : text;
}

template <class Tree>
TrackedObject<Tree>::TrackedObject(BasicJsonField<Tree> object) : object_(std::move(object)) {
  if (object_.present() && !object_.is_object()) object_.expected("an object");
}

template <class Tree>
BasicJsonField<Tree> TrackedObject<Tree>::operator[](std::string_view key) {
  read_keys_.emplace_back(key);
  return object_[key];
}

template <class Tree>
void TrackedObject<Tree>::ignore(std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) read_keys_.emplace_back(key);
}

template <class Tree>
std::vector<BasicJsonField<Tree>> TrackedObject<Tree>::unread() const {
  std::vector<BasicJsonField<Tree>> members;
  for (const std::string& key : object_.keys()) {
    if (std::ranges::find(read_keys_, key) == read_keys_.end()) members.push_back(object_[key]);
  }
  return members;
}

template class BasicJsonField<Json>;
template class BasicJsonField<OrderedJson>;
template class TrackedObject<Json>;
template class TrackedObject<OrderedJson>;

JsonField read_json_file(const std::filesystem::path& path) {
  return JsonField(read_json_object(path));
}

JsonField read_optional_json_file(const std::filesystem::path& path) {
  return is_listed(path) ? read_json_file(path) : JsonField();
}

}  // namespace bitlens
