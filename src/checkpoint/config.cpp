#include "checkpoint/config.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/limits.h"

namespace bitlens {

Config::Config() : Config(JsonField()) {}

Config::Config(Json object) : Config(JsonField(std::move(object))) {}

Config::Config(JsonField object) { objects_.push_back(std::move(object)); }

Config Config::parse(std::string_view text) { return Config(JsonField::parse(text)); }

Config Config::over(const Config& defaults) const {
  Config both = *this;
  both.objects_.insert(both.objects_.end(), defaults.objects_.begin(), defaults.objects_.end());
  if (!reads_) both.reads_ = defaults.reads_;
  return both;
}

Config Config::with(std::string_view key, double value) const {
  return Config(Json{{std::string(key), value}}).over(*this);
}

Config Config::with_alias(std::string_view alias, std::string_view key) const {
  return has(key) ? over(Config(Json{{std::string(alias), find(key).json()}})) : *this;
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

Config Config::noting_reads() const {
  Config noting = *this;
  noting.reads_ = std::make_shared<std::set<const Json*>>();
  return noting;
}

JsonField Config::find(std::string_view key) const {
  JsonField value = peek(key);
  if (reads_ && value.present()) reads_->insert(&value.json());
  return value;
}

JsonField Config::unread(std::string_view key) const {
  const JsonField value = peek(key);
  return reads_ && reads_->contains(&value.json()) ? JsonField() : value;
}

JsonField Config::peek(std::string_view key) const {
  const auto owner =
      std::ranges::find_if(objects_, [&](const JsonField& object) { return object.contains(key); });
  if (owner == objects_.end()) return {};
  return (*owner)[key].named(fmt::format("the setting \"{}\"", key));
}

JsonField Config::require(std::string_view key) const {
  JsonField value = find(key);
  if (!value.present()) fail("the setting \"{}\" is missing", key);
  return value;
}

bool Config::has(std::string_view key) const { return find(key).present(); }

std::vector<std::string> Config::keys() const { return objects_.front().keys(); }

size_t Config::key_count() const { return objects_.front().size(); }

double Config::number(std::string_view key, std::optional<double> fallback) const {
  return fallback && !has(key) ? *fallback : require(key).number();
}

double Config::positive(std::string_view key, std::optional<double> fallback) const {
  const double value = number(key, fallback);
  if (value <= 0) require(key).expected("a number above zero");
  return value;
}

int64_t Config::integer(std::string_view key, std::optional<int64_t> fallback) const {
  if (fallback && !has(key)) return *fallback;
  const double value = number(key);  // Some configs write 64 as 64.0.
  if (value != std::floor(value) || std::abs(value) > 0x1p53)
    require(key).expected("a whole number");
  return static_cast<int64_t>(value);
}

int64_t Config::size(std::string_view key, std::optional<int64_t> fallback) const {
  const int64_t value = integer(key, fallback);
  if (value < 1 || value > 1 << 24) require(key).expected("a size from 1 to 16777216");
  return value;
}

bool Config::flag(std::string_view key, bool fallback) const {
  return find(key).boolean_or(fallback);
}

std::string Config::text(std::string_view key, const std::optional<std::string>& fallback) const {
  return fallback && !has(key) ? *fallback : require(key).string();
}

std::optional<double> Config::number_in(std::string_view key, size_t index) const {
  if (!has(key) || !find(key).element(index).is_number()) return std::nullopt;
  return find(key).element(index).number();
}

std::vector<double> Config::numbers(std::string_view key) const {
  return has(key) ? find(key).numbers() : std::vector<double>();
}

std::vector<std::string> Config::texts(std::string_view key) const {
  if (!has(key)) return {};
  const std::vector<std::string_view> list = find(key).strings();
  return {list.begin(), list.end()};
}

std::string Config::text_of_layer(std::string_view key, int64_t layer) const {
  const JsonField list = require(key);
  if (!list.is_array()) list.expected("a list of strings");
  if (std::cmp_greater_equal(layer, list.size()))
    fail("the setting \"{}\" has no entry for layer {}", key, layer);
  return list.element(layer).string();
}

bool Config::lists(std::string_view key, std::string_view text) const {
  return has(key) && std::ranges::count(find(key).strings(), text) > 0;
}

bool Config::is_section(std::string_view key) const { return find(key).is_object(); }

bool Config::is_text(std::string_view key) const { return find(key).is_string(); }

Config Config::section(std::string_view key) const {
  JsonField object = find(key);
  if (object.present() && !object.is_object()) object.expected("an object");
  Config inner(std::move(object));
  inner.reads_ = reads_;
  return inner;
}

}  // namespace bitlens
