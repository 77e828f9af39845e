#include "tokenizer/readers/json_field.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace bitlens {
namespace {

std::string describe_json_value(const Json* value) {
  if (value == nullptr) return "nothing";
  if (value->is_structured()) return fmt::format("an {}", value->type_name());
  return value->dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

JsonField::JsonField(Json&& document) : value_(std::make_shared<const Json>(std::move(document))) {}

JsonField JsonField::read_if_exists(const std::filesystem::path& path) {
  std::error_code ignored;
  // A dangling link is a broken download, and must not pass for a file that is left out.
  if (!std::filesystem::exists(std::filesystem::symlink_status(path, ignored))) return {};
  return JsonField(read_json_object(path));
}

bool JsonField::present() const { return value_ && !value_->is_null(); }
bool JsonField::is_string() const { return value_ && value_->is_string(); }
bool JsonField::is_array() const { return value_ && value_->is_array(); }

JsonField JsonField::operator[](std::string_view key) const {
  std::string path = path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key);
  if (!present()) return child(nullptr, std::move(path));
  expect(value_->is_object(), "an object");
  const auto member = value_->find(std::string(key));
  return child(member == value_->end() ? nullptr : &*member, std::move(path));
}

std::string_view JsonField::string() const {
  expect(is_string(), "a string");
  return value_->get_ref<const std::string&>();
}

int64_t JsonField::integer() const {
  expect(value_ && value_->is_number_integer(), "an integer");
  return value_->get<int64_t>();
}

double JsonField::number() const {
  expect(value_ && value_->is_number(), "a number");
  return value_->get<double>();
}

std::string_view JsonField::string_or(std::string_view fallback) const {
  return present() ? string() : fallback;
}

bool JsonField::boolean_or(bool fallback) const {
  if (!present()) return fallback;
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

std::vector<JsonField> JsonField::elements() const {
  expect(is_array(), "an array");
  std::vector<JsonField> fields;
  for (const Json& element : *value_) {
    fields.push_back(child(&element, fmt::format("{}[{}]", path_, fields.size())));
  }
  return fields;
}

std::vector<std::pair<std::string, JsonField>> JsonField::members() const {
  if (!present()) return {};
  expect(value_->is_object(), "an object");
  std::vector<std::pair<std::string, JsonField>> fields;
  for (const auto& member : value_->items())
    fields.emplace_back(member.key(), (*this)[member.key()]);
  return fields;
}

std::vector<std::string_view> JsonField::strings() const {
  expect(is_array(), "an array of strings");
  std::vector<std::string_view> values;
  values.reserve(value_->size());
  for (const Json& element : *value_) {
    if (!element.is_string()) child(&element, path_).expect(false, "only strings");
    values.emplace_back(element.get_ref<const std::string&>());
  }
  return values;
}

std::vector<double> JsonField::numbers() const {
  expect(is_array(), "an array of numbers");
  std::vector<double> values;
  values.reserve(value_->size());
  for (const Json& element : *value_) {
    if (!element.is_number()) child(&element, path_).expect(false, "only numbers");
    values.push_back(element.get<double>());
  }
  return values;
}

void JsonField::reject() const {
  fail("{}: {} is not supported", path_, describe_json_value(value_.get()));
}

JsonField JsonField::child(const Json* value, std::string path) const {
  JsonField field;
  field.value_ = std::shared_ptr<const Json>(value_, value);
  field.path_ = std::move(path);
  return field;
}

void JsonField::expect(bool satisfied, std::string_view expected) const {
  if (!satisfied)
    fail("{}: expected {}, found {}", path_, expected, describe_json_value(value_.get()));
}

}  // namespace bitlens
