#include "checkpoint/config.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/limits.h"

namespace bitlens {
namespace {

[[noreturn]] void fail_setting(std::string_view key, std::string_view expected, const Json* found) {
  if (found == nullptr) fail("the setting \"{}\" is missing", key);
  const std::string text = found->dump(-1, ' ', false, Json::error_handler_t::replace);
  fail("the setting \"{}\": expected {}, found {}", key, expected, text.substr(0, 80));
}

void require_strings(std::string_view key, const Json& list) {
  const auto is_string = [](const Json& item) { return item.is_string(); };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_string))
    fail_setting(key, "a list of strings", &list);
}

}  // namespace

Config::Config() : Config(Json::object()) {}

Config::Config(Json object) : objects_{std::make_shared<const Json>(std::move(object))} {}

Config Config::parse(std::string_view text) { return Config(parse_json(text)); }

Config Config::over(const Config& defaults) const {
  Config both = *this;
  both.objects_.insert(both.objects_.end(), defaults.objects_.begin(), defaults.objects_.end());
  return both;
}

Config Config::with(std::string_view key, double value) const {
  return Config(Json{{std::string(key), value}}).over(*this);
}

Config Config::for_layer(int64_t layer) const {
  const Config layers = section("per_layer_config");
  if (layers.key_count() > kMostLayers) {
    fail("per_layer_config: expected at most {} layers, found {}", kMostLayers, layers.key_count());
  }
  for (const std::string& key : layers.keys()) {
    if (std::strtoll(key.c_str(), nullptr, 10) == layer) return layers.section(key).over(*this);
  }
  return *this;
}

const Json* Config::find(std::string_view key) const {
  for (const auto& object : objects_) {
    const auto found = object->find(key);
    if (found != object->end()) return found->is_null() ? nullptr : &*found;
  }
  return nullptr;
}

bool Config::has(std::string_view key) const { return find(key) != nullptr; }

std::vector<std::string> Config::keys() const {
  std::vector<std::string> keys;
  for (const auto& item : objects_.front()->items()) {
    if (!item.value().is_null()) keys.push_back(item.key());
  }
  return keys;
}

size_t Config::key_count() const { return objects_.front()->size(); }

double Config::number(std::string_view key, std::optional<double> fallback) const {
  const Json* value = find(key);
  if (value == nullptr && fallback) return *fallback;
  if (value == nullptr || !value->is_number() || !std::isfinite(value->get<double>())) {
    fail_setting(key, "a number", value);
  }
  return value->get<double>();
}

double Config::positive(std::string_view key, std::optional<double> fallback) const {
  const double value = number(key, fallback);
  if (value <= 0) fail_setting(key, "a number above zero", find(key));
  return value;
}

int64_t Config::integer(std::string_view key, std::optional<int64_t> fallback) const {
  if (!has(key) && fallback) return *fallback;
  const double value = number(key);
  if (value != std::floor(value) || std::abs(value) > 0x1p53) {
    fail_setting(key, "a whole number", find(key));
  }
  return static_cast<int64_t>(value);
}

int64_t Config::size(std::string_view key, std::optional<int64_t> fallback) const {
  const int64_t value = integer(key, fallback);
  if (value < 1 || value > 1 << 24) fail_setting(key, "a size from 1 to 16777216", find(key));
  return value;
}

bool Config::flag(std::string_view key, bool fallback) const {
  const Json* value = find(key);
  if (value == nullptr) return fallback;
  if (!value->is_boolean()) fail_setting(key, "true or false", value);
  return value->get<bool>();
}

std::string Config::text(std::string_view key, const std::optional<std::string>& fallback) const {
  const Json* value = find(key);
  if (value == nullptr && fallback) return *fallback;
  if (value == nullptr || !value->is_string()) fail_setting(key, "a string", value);
  return value->get<std::string>();
}

std::vector<double> Config::numbers(std::string_view key) const {
  const Json* list = find(key);
  if (list == nullptr) return {};
  const auto is_number = [](const Json& item) { return item.is_number(); };
  if (!list->is_array() || !std::all_of(list->begin(), list->end(), is_number)) {
    fail_setting(key, "a list of numbers", list);
  }
  return list->get<std::vector<double>>();
}

std::vector<std::string> Config::texts(std::string_view key) const {
  const Json* list = find(key);
  if (list == nullptr) return {};
  require_strings(key, *list);
  return list->get<std::vector<std::string>>();
}

std::string Config::text_of_layer(std::string_view key, int64_t layer) const {
  const Json* list = find(key);
  if (list == nullptr || !list->is_array()) fail_setting(key, "a list of strings", list);
  if (layer >= std::ssize(*list)) fail("the setting \"{}\" has no entry for layer {}", key, layer);
  if (!(*list)[layer].is_string()) fail_setting(key, "a list of strings", list);
  return (*list)[layer].get<std::string>();
}

bool Config::lists(std::string_view key, std::string_view text) const {
  const Json* list = find(key);
  if (list == nullptr) return false;
  require_strings(key, *list);
  return std::find(list->begin(), list->end(), Json(text)) != list->end();
}

bool Config::is_section(std::string_view key) const { return has(key) && find(key)->is_object(); }

bool Config::is_text(std::string_view key) const { return has(key) && find(key)->is_string(); }

Config Config::section(std::string_view key) const {
  Config section;
  if (!has(key)) return section;
  if (!is_section(key)) fail_setting(key, "an object", find(key));
  const auto owner =
      std::ranges::find_if(objects_, [&](const auto& object) { return object->contains(key); });
  section.objects_ = {std::shared_ptr<const Json>(*owner, find(key))};
  return section;
}

}  // namespace bitlens
