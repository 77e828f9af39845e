#include "jinja/access.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "jinja/methods.h"
#include "jinja/printing.h"
#include "jinja/unicode.h"

namespace bitlens::jinja {
namespace {

bool is_indexable(const Value& value) {
  return value.is_string() || value.is_list_or_tuple() || value.kind() == Value::Kind::view;
}

std::optional<Value> find_item(const Value& subject, const Value& key) {
  if (subject.is_dict()) {
    const Value* value = find_entry(subject.entries(), key);
    return value != nullptr ? std::optional(*value) : std::nullopt;
  }
  if (!is_indexable(subject) || !key.is_integer()) return std::nullopt;
  const int64_t length = subject.length();
  const int64_t index = key.integer() < 0 ? key.integer() + length : key.integer();
  if (index < 0 || index >= length) return std::nullopt;
  if (subject.is_string()) return Value(split_characters(subject.string())[index]);
  return subject.items()[index];
}

Value missing_item(const Value& subject, const Value& key) {
  subject.require_defined();
  if (subject.is_object() && key.is_string()) return subject.object().attribute(key.string());
  const std::string name = key.is_string() || key.is_number() ? to_text(key) : "";
  return Value::undefined(fmt::format("{} has no attribute '{}'", subject.type_name(), name));
}

}  // namespace

Value get_attribute(const Value& subject, const Value& name) {
  if (std::optional<Value> method = find_method(subject, name.string())) return *method;
  if (std::optional<Value> item = find_item(subject, name)) return *item;
  return missing_item(subject, name);
}

Value get_item(const Value& subject, const Value& key) {
  if (std::optional<Value> item = find_item(subject, key)) return *item;
  if (key.is_string()) {
    if (std::optional<Value> method = find_method(subject, key.string())) return *method;
  }
  return missing_item(subject, key);
}

Value get_slice(const Value& subject, const Value& start, const Value& stop, const Value& step) {
  subject.require_defined();
  if (!is_indexable(subject)) fail("cannot slice a {}", subject.type_name());
  const int64_t length = subject.length();
  // A longer stride would select the same elements, and could overflow the index.
  const int64_t stride = step.is_none() ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  if (stride == 0) fail("a slice's step cannot be zero");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const int64_t highest = lowest + length;
  const auto resolve = [&](const Value& bound, int64_t if_absent) {
    if (bound.is_none()) return if_absent;
    const int64_t index = bound.integer();
    return std::clamp(index < 0 ? index + length : index, lowest, highest);
  };
  const int64_t first = resolve(start, stride > 0 ? lowest : highest);
  const int64_t end = resolve(stop, stride > 0 ? highest : lowest);
  const auto before_end = [&](int64_t index) { return stride > 0 ? index < end : index > end; };

  if (subject.is_string()) {
    const std::vector<std::string_view> characters = split_characters(subject.string());
    std::string text;
    for (int64_t i = first; before_end(i); i += stride) text += characters[i];
    return text;
  }
  Values items;
  for (int64_t i = first; before_end(i); i += stride) items.push_back(subject.items()[i]);
  return Value(std::move(items), subject.kind());
}

}  // namespace bitlens::jinja
