#include "jinja/globals.h"

#include <ctime>

#include "base/error.h"
#include "jinja/arguments.h"
#include "jinja/printing.h"
#include "jinja/sandbox.h"

namespace bitlens::jinja {
namespace {

class GlobalFunction : public Object {
 public:
  using Function = Value (*)(const Arguments&);
  explicit GlobalFunction(Function function) : function_(function) {}
  std::string_view type_name() const override { return "function"; }
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override { return function_(arguments); }

 private:
  Function function_;
};

/// The one value that a template can change.
class Namespace : public Object {
 public:
  explicit Namespace(Entries attributes) : attributes_(std::move(attributes)) {}
  std::string_view type_name() const override { return "namespace"; }

  Value attribute(const std::string& name) override {
    const Value* value = find_entry(attributes_, name);
    return value != nullptr ? *value : Object::attribute(name);
  }

  void set_attribute(const std::string& name, const Value& value) override {
    set_entry(attributes_, name, value);
  }

 private:
  Entries attributes_;
};

Value call_dict(const Arguments& arguments) {
  const Value source = Arguments{arguments.positional}.bind({{"iterable", Value(Values())}})[0];
  Entries entries;
  if (source.is_dict()) {
    entries = source.entries();
  } else {
    for (const Value& item : source.iterate()) {
      const Values pair = item.iterate();
      if (pair.size() != 2) fail("expected a key and a value, found {} items", pair.size());
      set_entry(entries, pair[0], pair[1]);
    }
  }
  for (const auto& [name, value] : arguments.named) set_entry(entries, name, value);
  return Value(std::move(entries));
}

Value call_namespace(const Arguments& arguments) {
  return Value(std::make_unique<Namespace>(call_dict(arguments).entries()));
}

Value call_range(const Arguments& arguments) {
  constexpr size_t kMaxRange = 100'000;  // The limit of Jinja's sandbox.
  const Values given = arguments.bind({"start", {"stop", Value()}, {"step", 1}});
  const bool has_start = !given[1].is_none();
  const int64_t stop = given[has_start ? 1 : 0].integer();
  const int64_t step = given[2].integer();
  if (step == 0) fail("a range's step cannot be zero");
  Values numbers;
  for (int64_t next = has_start ? given[0].integer() : 0; step > 0 ? next < stop : next > stop;) {
    if (numbers.size() == kMaxRange) fail("a range is longer than {}", kMaxRange);
    numbers.emplace_back(next);
    if (__builtin_add_overflow(next, step, &next)) break;
  }
  return Value(std::move(numbers), Value::Kind::view);
}

Value call_raise_exception(const Arguments& arguments) {
  throw Error(to_text(arguments.bind({"message"})[0]));
}

Value call_strftime_now(const Arguments& arguments) {
  constexpr size_t kMaxTimeBytes = 1024;
  // The added character tells an empty result from one that did not fit.
  const std::string format = to_text(arguments.bind({"format"})[0]) + " ";
  Sandbox::spend(kMaxTimeBytes);
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::string text(kMaxTimeBytes, '\0');
  const size_t size = std::strftime(text.data(), text.size(), format.c_str(), &local);
  if (size == 0) fail("a formatted time is longer than {} bytes", kMaxTimeBytes);
  return text.substr(0, size - 1);
}

}  // namespace

std::optional<Value> find_global(std::string_view name) {
  GlobalFunction::Function function = nullptr;
  if (name == "dict") function = call_dict;
  if (name == "namespace") function = call_namespace;
  if (name == "raise_exception") function = call_raise_exception;
  if (name == "range") function = call_range;
  if (name == "strftime_now") function = call_strftime_now;
  if (function == nullptr) return std::nullopt;
  return Value(std::make_unique<GlobalFunction>(function));
}

}  // namespace bitlens::jinja
