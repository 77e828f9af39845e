#include "jinja/arguments.h"

#include <algorithm>

#include "base/error.h"

namespace bitlens::jinja {

Parameter::Parameter(const char* parameter_name) : name(parameter_name) {}

Parameter::Parameter(const char* parameter_name, Value value)
    : name(parameter_name), default_value(std::move(value)) {}

Values Arguments::bind(std::initializer_list<Parameter> parameters) const {
  if (positional.size() > parameters.size()) {
    fail("expected at most {} arguments, found {}", parameters.size(), positional.size());
  }
  const Parameter* const unfilled = parameters.begin() + positional.size();
  for (const auto& entry : named) {
    const std::string& name = entry.first.string();
    const auto matches = [&](const Parameter& parameter) { return parameter.name == name; };
    if (std::none_of(unfilled, parameters.end(), matches)) fail("unexpected argument '{}'", name);
  }
  Values values = positional;
  for (const Parameter* parameter = unfilled; parameter != parameters.end(); ++parameter) {
    if (const Value* given = named.empty() ? nullptr : find_entry(named, parameter->name)) {
      values.push_back(*given);
    } else if (parameter->default_value) {
      values.push_back(*parameter->default_value);
    } else {
      fail("missing argument '{}'", parameter->name);
    }
  }
  return values;
}

Arguments Arguments::without_first(size_t count) const {
  if (positional.size() < count) {
    fail("expected at least {} arguments, found {}", count, positional.size());
  }
  return {Values(positional.begin() + static_cast<ptrdiff_t>(count), positional.end()), named};
}

Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name) {
  for (const NamedBuiltin& builtin : table) {
    if (builtin.name == name) return builtin.function;
  }
  return nullptr;
}

}  // namespace bitlens::jinja
