#include "server/openai/fields.h"

#include <fmt/format.h>

#include "server/openai/api_error.h"

namespace bitlens::server {
namespace {

/// Far more messages, prompts or tools than any context holds.
constexpr size_t kLongestList = 1 << 16;

std::string member_path(const std::string& object, const std::string& name) {
  return object.empty() ? name : object + "." + name;
}

}  // namespace

std::string spell(const OrderedJson& value) {
  return value.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

void Field::refuse(std::string_view reason) const {
  throw ApiError(400, fmt::format("{}: {}", path_.empty() ? "the body" : path_, reason), path_);
}

void Field::expected(std::string_view what) const {
  constexpr size_t kLongestQuote = 60;
  const std::string found = *this ? spell(*value_) : "nothing";
  refuse(fmt::format("expected {}, found {}{}", what, found.substr(0, kLongestQuote),
                     found.size() > kLongestQuote ? "..." : ""));
}

std::string Field::text() const {
  if (!value_->is_string()) expected("a string");
  return value_->get<std::string>();
}

bool Field::flag(bool fallback) const {
  if (*this && !value_->is_boolean()) expected("true or false");
  return *this ? value_->get<bool>() : fallback;
}

int64_t Field::integer(int64_t least, int64_t most, std::optional<int64_t> fallback) const {
  if (!*this && fallback) return *fallback;
  const bool fits = value_->is_number_integer() &&
                    !(value_->is_number_unsigned() && value_->get<uint64_t>() > INT64_MAX);
  if (!fits || value_->get<int64_t>() < least || value_->get<int64_t>() > most)
    expected(fmt::format("a whole number from {} to {}", least, most));
  return value_->get<int64_t>();
}

double Field::number(double least, double most, std::optional<double> fallback) const {
  if (!*this && fallback) return *fallback;
  if (!value_->is_number() || value_->get<double>() < least || value_->get<double>() > most)
    expected(fmt::format("a number from {} to {}", least, most));
  return value_->get<double>();
}

std::vector<Field> Field::items() const {
  if (*this && !value_->is_array()) expected("an array");
  if (value_->size() > kLongestList) expected(fmt::format("at most {} items", kLongestList));
  std::vector<Field> found;
  for (const OrderedJson& item : *value_)
    found.emplace_back(item, fmt::format("{}[{}]", path_, found.size()));
  return found;
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  if (*this && !value_->is_object()) expected("an object");
  std::vector<std::pair<std::string, Field>> found;
  for (const auto& [name, value] : value_->items())
    found.emplace_back(name, Field(value, member_path(path_, name)));
  return found;
}

Fields::Fields(Field object) : object_(std::move(object)) {
  if (object_ && !object_.json().is_object()) object_.expected("an object");
}

Field Fields::operator[](const std::string& name) {
  static const OrderedJson absent;
  asked_.insert(name);
  const OrderedJson& object = object_.json();
  return {object.contains(name) ? object[name] : absent, member_path(object_.path(), name)};
}

void Fields::pass_over(std::initializer_list<const char*> names) {
  asked_.insert(names.begin(), names.end());
}

void Fields::refuse_the_rest() const {
  for (const auto& [name, member] : object_.members()) {
    if (!member || asked_.contains(name)) continue;
    throw ApiError(400, member.path() + ": this parameter is not supported", member.path(),
                   "unsupported_parameter");
  }
}

}  // namespace bitlens::server
