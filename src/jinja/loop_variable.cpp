#include "jinja/loop_variable.h"

#include "base/error.h"
#include "jinja/arguments.h"

namespace bitlens::jinja {
namespace {

class LoopMethod : public Object {
 public:
  explicit LoopMethod(std::function<Value(const Arguments&)> method) : method_(std::move(method)) {}
  std::string_view type_name() const override { return "method"; }
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override { return method_(arguments); }

 private:
  std::function<Value(const Arguments&)> method_;
};

}  // namespace

LoopVariable::LoopVariable(Values items, int64_t depth, Recursion recursion)
    : items_(std::move(items)), depth_(depth), recursion_(std::move(recursion)) {}

const Value* LoopVariable::advance() {
  return index_ + 1 < std::ssize(items_) ? &items_[++index_] : nullptr;
}

Value LoopVariable::attribute(const std::string& name) {
  const int64_t length = std::ssize(items_);
  if (name == "index0") return index_;
  if (name == "index") return index_ + 1;
  if (name == "first") return index_ == 0;
  if (name == "last") return index_ == length - 1;
  if (name == "length") return length;
  if (name == "revindex0") return length - index_ - 1;
  if (name == "revindex") return length - index_;
  if (name == "depth0") return depth_;
  if (name == "depth") return depth_ + 1;
  if (name == "previtem" && index_ > 0) return items_[index_ - 1];
  if (name == "nextitem" && index_ + 1 < length) return items_[index_ + 1];
  if (name == "cycle") {
    return Value(std::make_unique<LoopMethod>([this](const Arguments& of) { return cycle(of); }));
  }
  if (name == "changed") {
    return Value(std::make_unique<LoopMethod>([this](const Arguments& of) { return changed(of); }));
  }
  return Object::attribute(name);
}

Value LoopVariable::call(const Arguments& arguments) {
  if (!recursion_) fail("only a loop marked 'recursive' can be called");
  return recursion_(arguments.bind({"iterable"})[0]);
}

Value LoopVariable::cycle(const Arguments& arguments) const {
  if (arguments.positional.empty()) fail("loop.cycle() has nothing to cycle through");
  return arguments.positional[index_ % std::ssize(arguments.positional)];
}

Value LoopVariable::changed(const Arguments& arguments) {
  const Value seen(arguments.positional);
  const bool has_changed = !last_seen_ || !equal(*last_seen_, seen);
  last_seen_ = seen;
  return has_changed;
}

}  // namespace bitlens::jinja
