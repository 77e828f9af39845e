#include "jinja/scope.h"

#include <fmt/format.h>

#include "jinja/globals.h"
#include "jinja/sandbox.h"

namespace bitlens::jinja {

ScopePtr Scope::inside(const ScopePtr& parent) {
  Sandbox::spend(sizeof(Scope) + kStepWork);
  return std::make_shared<Scope>(parent);
}

Value Scope::get(std::string_view name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->parent_.get()) {
    Sandbox::spend(scope->variables_.size() + name.size());
    for (const auto& variable : scope->variables_) {
      if (variable.first == name) return variable.second;
    }
  }
  if (std::optional<Value> function = find_global(name)) return *function;
  return Value::undefined(fmt::format("'{}' is undefined", name));
}

void Scope::set(std::string_view name, Value value) {
  Sandbox::spend(sizeof(variables_[0]) + variables_.size() + name.size());
  for (auto& variable : variables_) {
    if (variable.first == name) {
      variable.second = std::move(value);
      return;
    }
  }
  variables_.emplace_back(name, std::move(value));
}

}  // namespace bitlens::jinja
