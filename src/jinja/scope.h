#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "jinja/value.h"

namespace bitlens::jinja {

class Scope;
/// Shared, because a macro keeps the scope that it was defined in.
using ScopePtr = std::shared_ptr<Scope>;

/// The variables of the template, of one turn of a loop, or of one call of a macro.
class Scope {
 public:
  explicit Scope(ScopePtr parent) : parent_(std::move(parent)) {}

  /// A new scope that sees the variables of `parent`, which may be null.
  static ScopePtr inside(const ScopePtr& parent);

  /// The nearest variable called `name`, else the global function, else undefined.
  Value get(std::string_view name) const;

  /// Sets a variable of this scope only. `name` must outlive the scope.
  void set(std::string_view name, Value value);

 private:
  ScopePtr parent_;
  std::vector<std::pair<std::string_view, Value>> variables_;
};

}  // namespace bitlens::jinja
