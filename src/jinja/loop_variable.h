#pragma once

#include <functional>
#include <optional>

#include "jinja/value.h"

namespace bitlens::jinja {

/// The variable `loop`.
class LoopVariable : public Object {
 public:
  /// Renders the same loop over other items. Empty unless the loop is marked `recursive`.
  using Recursion = std::function<Value(const Value& items)>;

  LoopVariable(Values items, int64_t depth, Recursion recursion);

  /// Returns each item in turn, and null after the last.
  const Value* advance();

  std::string_view type_name() const override { return "loop"; }
  bool is_callable() const override { return true; }
  Value attribute(const std::string& name) override;
  Value call(const Arguments& arguments) override;

 private:
  Value cycle(const Arguments& arguments) const;
  Value changed(const Arguments& arguments);

  Values items_;
  int64_t index_ = -1;
  int64_t depth_;
  Recursion recursion_;
  std::optional<Value> last_seen_;  // By changed().
};

}  // namespace bitlens::jinja
