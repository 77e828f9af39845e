#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/text/json_field.h"

namespace bitlens {

/// A model's settings, with checked access. A null value counts as absent; a value of the wrong
/// type, or an absent one with no fallback, is an error that names the key. Copies are cheap.
class Config {
 public:
  Config();
  explicit Config(Json object);

  /// From the text of a JSON object.
  static Config parse(std::string_view text);

  /// These settings, and those of `defaults` for keys that are absent here. A null hides a default.
  Config over(const Config& defaults) const;
  Config with_defaults(std::string_view text) const { return over(parse(text)); }

  /// These settings, with `value` for one key.
  Config with(std::string_view key, double value) const;

  /// These settings, with the value of `key` under the name `alias` too, unless that has its own.
  Config with_alias(std::string_view alias, std::string_view key) const;

  /// The settings of one layer: its entry in `per_layer_config`, over these.
  Config for_layer(int64_t layer) const;

  /// These settings, which from now on note each value that is looked up in them, or in a copy, a
  /// section or a layer of them. For one thread only.
  Config noting_reads() const;

  /// A value of any type, which may be absent.
  JsonField find(std::string_view key) const;
  /// The same, but absent too if a look-up of it has been noted. This one is not.
  JsonField unread(std::string_view key) const;

  bool has(std::string_view key) const;

  /// The keys that are present, but for those that only a default has.
  std::vector<std::string> keys() const;
  /// The size of keys(), with the keys that are null counted too.
  size_t key_count() const;

  int64_t integer(std::string_view key, std::optional<int64_t> fallback = {}) const;
  /// An integer that can be a dimension: from 1 to 2^24.
  int64_t size(std::string_view key, std::optional<int64_t> fallback = {}) const;
  double number(std::string_view key, std::optional<double> fallback = {}) const;
  /// A number above zero.
  double positive(std::string_view key, std::optional<double> fallback = {}) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key, const std::optional<std::string>& fallback = {}) const;

  /// One entry of a list that has a string for each layer.
  std::string text_of_layer(std::string_view key, int64_t layer) const;

  /// Whether `key` is a list that has `text`.
  bool lists(std::string_view key, std::string_view text) const;

  /// One entry of a list, if that is a number.
  std::optional<double> number_in(std::string_view key, size_t index) const;

  /// A list of numbers; empty if the key is absent.
  std::vector<double> numbers(std::string_view key) const;
  /// A list of strings; empty if the key is absent.
  std::vector<std::string> texts(std::string_view key) const;
  /// The settings in an object; empty if the key is absent.
  Config section(std::string_view key) const;

  bool is_section(std::string_view key) const;
  bool is_text(std::string_view key) const;

 private:
  explicit Config(JsonField object);

  JsonField peek(std::string_view key) const;
  JsonField require(std::string_view key) const;

  std::vector<JsonField> objects_;                ///< The first that has a key decides.
  std::shared_ptr<std::set<const Json*>> reads_;  ///< Null unless they are noted.
};

}  // namespace bitlens
