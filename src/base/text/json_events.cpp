#include "base/text/json_events.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/limits.h"

namespace bitlens {
namespace {

/// Passes on the parser's events for as long as the text keeps within its limits.
class LimitedEvents final : public nlohmann::json_sax<Json> {
 public:
  LimitedEvents(JsonListener& listener, size_t most_keys)
      : listener_(listener), most_keys_(most_keys) {}

  bool null() override { return scalar(nullptr); }
  bool boolean(bool value) override { return scalar(value); }
  bool number_integer(int64_t value) override { return scalar(value); }
  bool number_unsigned(uint64_t value) override { return scalar(value); }
  bool number_float(double value, const std::string& /*text*/) override { return scalar(value); }
  bool string(std::string& value) override { return scalar(std::string_view(value)); }
  bool binary(binary_t& /*value*/) override { return false; }  // Only binary formats have these.
  bool start_array(size_t /*size*/) override { return open(JsonContainer::array); }
  bool start_object(size_t /*size*/) override { return open(JsonContainer::object); }
  bool end_array() override { return close(); }
  bool end_object() override { return close(); }

  bool key(std::string& name) override {
    if (sizes_.back() == most_keys_)
      fail("invalid JSON: an object has more than {} keys", most_keys_);
    listener_.key(name);
    return true;
  }

  bool parse_error(size_t /*offset*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view message = error.what();  // "[json.exception.NAME] what happened"
    fail("invalid JSON: {}", message.substr(message.find("] ") + 2, 200));
  }

 private:
  void count_value() {
    if (sizes_.empty()) return;
    ++sizes_.back();
    if (++values_ > kMostValues) fail("invalid JSON: it has more than {} values", kMostValues);
  }

  bool scalar(const JsonScalar& value) {
    count_value();
    listener_.scalar(value);
    return true;
  }

  bool open(JsonContainer container) {
    count_value();
    // Copying and printing a value recurse, so unbounded nesting could overflow the stack.
    if (sizes_.size() == kDeepestJson) fail("invalid JSON: nested more than {} deep", kDeepestJson);
    sizes_.push_back(0);
    listener_.open(container);
    return true;
  }

  bool close() {
    if (sizes_.back() == 0) count_value();  // Even an empty container takes an allocation.
    sizes_.pop_back();
    listener_.close();
    return true;
  }

  JsonListener& listener_;
  size_t most_keys_;
  std::vector<size_t> sizes_;  ///< The values so far in each open container, outermost first.
  size_t values_ = 0;
};

}  // namespace

void read_json_events(std::string_view text, JsonListener& listener, size_t most_keys) {
  LimitedEvents events(listener, most_keys);
  Json::sax_parse(text, &events);
}

template <class Tree>
JsonBuilder<Tree>::JsonBuilder() : root_(std::make_shared<Tree>()) {}

template <class Tree>
void JsonBuilder<Tree>::scalar(const JsonScalar& value) {
  next_value() = std::visit([](auto held) { return Tree(held); }, value);
}

template <class Tree>
void JsonBuilder<Tree>::key(std::string_view name) {
  key_ = name;
}

template <class Tree>
void JsonBuilder<Tree>::open(JsonContainer container) {
  Tree& value = next_value();
  value = Tree(container == JsonContainer::array ? Tree::value_t::array : Tree::value_t::object);
  open_containers_.push_back(&value);
}

template <class Tree>
void JsonBuilder<Tree>::close() {
  open_containers_.pop_back();
}

template <class Tree>
Tree& JsonBuilder<Tree>::next_value() {
  if (open_containers_.empty()) return *root_;
  Tree& parent = *open_containers_.back();
  return parent.is_array() ? parent.emplace_back() : parent[key_];
}

template class JsonBuilder<Json>;
template class JsonBuilder<OrderedJson>;

}  // namespace bitlens
