#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

#include "jinja/value.h"

namespace bitlens::jinja {

/// A parameter of a built-in function. One without a default is required.
struct Parameter {
  Parameter(const char* parameter_name);
  Parameter(const char* parameter_name, Value value);

  std::string_view name;
  std::optional<Value> default_value;
};

/// The arguments of a call. A filter, test or method gets its subject separately.
struct Arguments {
  Values positional;
  Entries named;

  /// One value for each of `parameters`. Throws if an argument is missing or left over.
  Values bind(std::initializer_list<Parameter> parameters) const;

  /// These arguments without the first `count` positional ones.
  Arguments without_first(size_t count) const;
};

/// A filter, a test or a method.
using Builtin = Value (*)(const Value& subject, const Arguments& arguments);

struct NamedBuiltin {
  std::string_view name;
  Builtin function;
};

/// The function called `name` in `table`, or null.
Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name);

}  // namespace bitlens::jinja
