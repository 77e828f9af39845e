#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "jinja/value.h"

namespace bitlens::jinja {

/// Applies one of + - * / // % ** ~. An integer result that leaves 64 bits is an error.
Value apply_operator(std::string_view symbol, const Value& left, const Value& right);

/// Applies one of == != < <= > >= "in" "not in".
bool compare(std::string_view symbol, const Value& left, const Value& right);

Value negate(const Value& number);

/// Python's int() of a number.
int64_t truncate(const Value& number);

/// The indices of `keys` in sorted order. Equal keys keep their order, even if `reverse`.
std::vector<size_t> sorted_order(const Values& keys, bool reverse = false);

}  // namespace bitlens::jinja
