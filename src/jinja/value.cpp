#include "jinja/value.h"

#include <algorithm>
#include <cstddef>

#include "base/error.h"
#include "jinja/sandbox.h"
#include "jinja/unicode.h"

namespace bitlens::jinja {
namespace {

// Comparing, printing and freeing a value all recurse through it.
constexpr int kMaxValueDepth = 160;
constexpr uint64_t kAllocationWork = 64;

bool equal_entries(const Entries& left, const Entries& right) {
  if (left.size() != right.size()) return false;
  return std::all_of(left.begin(), left.end(), [&](const auto& entry) {
    const Value* other = find_entry(right, entry.first);
    return other != nullptr && equal(entry.second, *other);
  });
}

}  // namespace

struct Value::Container {
  Values items;
  Entries entries;
  int depth = 1;
  mutable size_t items_read = 0;  // By a generator's readers. Generators never leave their thread.
};

Value::Value() = default;
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

Value::Value(bool value) : kind_(Kind::boolean), scalar_{.integer = value ? 1 : 0} {}
Value::Value(int value) : Value(int64_t{value}) {}
Value::Value(int64_t value) : kind_(Kind::integer), scalar_{.integer = value} {}
Value::Value(double value) : kind_(Kind::real), scalar_{.real = value} {}
Value::Value(std::string_view text) : Value(std::string(text)) {}
Value::Value(const char* text) : Value(std::string(text)) {}

Value::Value(std::string text) : kind_(Kind::string) {
  check_size(text.size());
  Sandbox::spend(kAllocationWork + text.size());
  content_ = std::make_shared<std::string>(std::move(text));
}

Value::Value(Values items, Kind kind) : kind_(kind) { hold({.items = std::move(items)}); }
Value::Value(Entries entries) : kind_(Kind::dict) { hold({.entries = std::move(entries)}); }

Value::Value(std::unique_ptr<Object> object)
    : kind_(Kind::object), scalar_{.object = Sandbox::keep(std::move(object))} {}

void Value::hold(Container content) {
  const size_t count = content.items.size() + 2 * content.entries.size();
  check_size(count, sizeof(Value));
  Sandbox::spend(kAllocationWork + count * sizeof(Value));
  const auto enclose = [&](const Value& inner) {
    if (!inner.has_items() && !inner.is_dict()) return;
    content.depth = std::max(content.depth, inner.container().depth + 1);
  };
  for (const Value& item : content.items) enclose(item);
  for (const auto& [key, value] : content.entries) {
    enclose(key);
    enclose(value);
  }
  if (content.depth > kMaxValueDepth) fail("a value nests more than {} deep", kMaxValueDepth);
  content_ = std::make_shared<Container>(std::move(content));
}

Value Value::undefined(std::string reason) {
  Value value(std::move(reason));
  value.kind_ = Kind::undefined;
  return value;
}

Value Value::markup(std::string text) {
  Value value(std::move(text));
  value.is_markup_ = true;
  return value;
}

bool Value::has_items() const {
  return is_list_or_tuple() || kind_ == Kind::view || kind_ == Kind::generator;
}

const Value::Container& Value::container() const {
  return *static_cast<const Container*>(content_.get());
}

void Value::require_defined() const {
  if (is_undefined()) throw Error(*static_cast<const std::string*>(content_.get()));
}

void Value::fail_expected(std::string_view expected) const {
  require_defined();
  fail("expected {}, found {}", expected, type_name());
}

int64_t Value::integer() const {
  if (!is_integer()) fail_expected("an integer");
  return scalar_.integer;
}

double Value::real() const {
  if (!is_number()) fail_expected("a number");
  return is_integer() ? static_cast<double>(scalar_.integer) : scalar_.real;
}

const std::string& Value::string() const {
  if (!is_string()) fail_expected("a string");
  return *static_cast<const std::string*>(content_.get());
}

const Values& Value::items() const {
  if (!has_items()) fail_expected("a sequence");
  return container().items;
}

const Entries& Value::entries() const {
  if (!is_dict()) fail_expected("a dict");
  return container().entries;
}

Object& Value::object() const {
  if (!is_object()) fail_expected("a function or a namespace");
  return *scalar_.object;
}

std::string_view Value::type_name() const {
  switch (kind_) {
    case Kind::undefined: return "undefined";
    case Kind::none: return "none";
    case Kind::boolean: return "bool";
    case Kind::integer: return "int";
    case Kind::real: return "float";
    case Kind::string: return "str";
    case Kind::list: return "list";
    case Kind::tuple: return "tuple";
    case Kind::view: return "view";
    case Kind::generator: return "generator";
    case Kind::dict: return "dict";
    case Kind::object: break;
  }
  return object().type_name();
}

bool Value::truthy() const {
  if (is_undefined() || is_none()) return false;
  if (is_number()) return real() != 0;
  if (is_string()) return !string().empty();
  return is_object() || kind_ == Kind::generator || length() != 0;
}

int64_t Value::length() const {
  if (is_undefined()) return 0;
  if (is_string()) return count_characters(string());
  if (is_dict()) return std::ssize(entries());
  if (!has_items() || kind_ == Kind::generator) fail_expected("a value with a length");
  return std::ssize(items());
}

bool Value::same_as(const Value& other) const {
  if (kind_ != other.kind_) return false;
  return content_ ? content_ == other.content_ : equal(*this, other);
}

Values Value::iterate(size_t limit) const {
  Values result;
  if (is_string()) {
    check_size(std::min<size_t>(limit, length()), sizeof(Value));
    for (std::string_view rest = string(); !rest.empty() && result.size() < limit;) {
      result.emplace_back(take_character(rest).bytes);
    }
  } else if (is_dict()) {
    const size_t count = std::min(limit, entries().size());
    for (size_t i = 0; i < count; ++i) result.push_back(entries()[i].first);
  } else if (!is_undefined()) {
    const Values& all = items();  // Throws before container() can be misread.
    const auto first = all.begin() + static_cast<ptrdiff_t>(container().items_read);
    const size_t count = std::min<size_t>(limit, all.end() - first);
    result.assign(first, first + static_cast<ptrdiff_t>(count));
    if (kind_ == Kind::generator) container().items_read += count;
  }
  Sandbox::spend(result.size() * sizeof(Value));
  return result;
}

Value Object::attribute(const std::string& name) {
  return Value::undefined(fmt::format("{} has no attribute '{}'", type_name(), name));
}

void Object::set_attribute(const std::string& name, const Value& /*value*/) {
  fail("cannot set '{}': expected a namespace, found {}", name, type_name());
}

Value Object::call(const Arguments& /*arguments*/) { fail("cannot call a {}", type_name()); }

bool equal(const Value& left, const Value& right) {
  Sandbox::spend(kStepWork);
  if (left.is_integer() && right.is_integer()) return left.integer() == right.integer();
  if (left.is_number() && right.is_number()) return left.real() == right.real();
  if (left.kind() != right.kind()) return false;
  if (left.is_string()) {
    if (left.string().size() != right.string().size()) return false;
    Sandbox::spend(left.string().size());
    return left.string() == right.string();
  }
  if (left.is_dict()) return equal_entries(left.entries(), right.entries());
  if (left.is_object()) return &left.object() == &right.object();
  if (!left.has_items()) return true;
  const Values& first = left.items();
  const Values& second = right.items();
  return std::equal(first.begin(), first.end(), second.begin(), second.end(), equal);
}

const Value* find_entry(const Entries& entries, const Value& key) {
  for (const auto& entry : entries) {
    if (equal(entry.first, key)) return &entry.second;
  }
  return nullptr;
}

void set_entry(Entries& entries, const Value& key, const Value& value) {
  if (key.kind() == Value::Kind::list || key.is_dict()) {
    fail("a {} cannot be a dict's key", key.type_name());
  }
  for (auto& entry : entries) {
    if (equal(entry.first, key)) {
      entry.second = value;
      return;
    }
  }
  entries.emplace_back(key, value);
}

Values entry_tuples(const Entries& entries) {
  Values tuples;
  for (const auto& [key, value] : entries) {
    tuples.emplace_back(Values{key, value}, Value::Kind::tuple);
  }
  return tuples;
}

}  // namespace bitlens::jinja
