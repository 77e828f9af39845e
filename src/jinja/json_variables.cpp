#include "jinja/json_variables.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"

namespace bitlens::jinja {
namespace {

Value value_from_json(const nlohmann::ordered_json& json) {
  if (json.is_null()) return {};
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_string()) return json.get_ref<const std::string&>();
  if (json.is_number()) {
    const bool is_too_large = json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX;
    if (json.is_number_float() || is_too_large) return json.get<double>();
    return json.get<int64_t>();
  }
  if (json.is_array()) {
    Values items;
    for (const auto& item : json) items.push_back(value_from_json(item));
    return Value(std::move(items));
  }
  Entries entries;
  for (auto member = json.begin(); member != json.end(); ++member) {
    entries.emplace_back(member.key(), value_from_json(member.value()));
  }
  return Value(std::move(entries));
}

}  // namespace

Entries parse_variables(std::string_view json) {
  const OrderedJson variables = parse_ordered_json(json);  // A prompt shows the order of keys.
  if (!variables.is_object()) fail("expected a JSON object, found {}", variables.type_name());
  return value_from_json(variables).entries();
}

}  // namespace bitlens::jinja
