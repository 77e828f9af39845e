#include "jinja/json_variables.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text/json_events.h"

namespace bitlens::jinja {
namespace {

/// Builds a template's value from JSON. It keeps the order of keys, which a prompt shows.
class ValueBuilder final : public JsonListener {
 public:
  void scalar(const JsonScalar& value) override {
    add(std::visit([](auto held) { return to_value(held); }, value));
  }

  void key(std::string_view name) override {
    Container& object = open_.back();
    // A key that is given twice keeps its first place and its last value.
    object.next = std::ranges::find(object.keys, name) - object.keys.begin();
    if (object.next == object.keys.size()) object.keys.emplace_back(name);
  }

  void open(JsonContainer container) override {
    open_.push_back({.is_object = container == JsonContainer::object});
  }

  void close() override {
    Container closed = std::move(open_.back());
    open_.pop_back();
    Entries entries;
    for (size_t index = 0; index < closed.keys.size(); ++index)
      entries.emplace_back(std::move(closed.keys[index]), std::move(closed.values[index]));
    add(closed.is_object ? Value(std::move(entries)) : Value(std::move(closed.values)));
  }

  const Value& root() const { return root_; }

 private:
  struct Container {
    bool is_object = false;
    std::vector<std::string> keys;
    Values values;
    size_t next = 0;  ///< The index in `values` that the next value takes.
  };

  static Value to_value(std::nullptr_t) { return {}; }

  static Value to_value(uint64_t number) {
    if (number > INT64_MAX) return static_cast<double>(number);
    return static_cast<int64_t>(number);
  }

  static Value to_value(auto held) { return held; }

  void add(Value value) {
    if (open_.empty()) {
      root_ = std::move(value);
      return;
    }
    Container& parent = open_.back();
    if (parent.next == parent.values.size()) parent.values.emplace_back();
    parent.values[parent.next++] = std::move(value);
  }

  std::vector<Container> open_;  ///< Outermost first.
  Value root_;
};

}  // namespace

Entries parse_variables(std::string_view json) {
  ValueBuilder builder;
  read_json_events(json, builder, kMostOrderedKeys);
  const Value& variables = builder.root();
  if (!variables.is_dict()) fail("expected a JSON object, found {}", variables.type_name());
  return variables.entries();
}

}  // namespace bitlens::jinja
