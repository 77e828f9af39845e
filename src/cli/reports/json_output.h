#pragma once

#include <nlohmann/json.hpp>

namespace bitlens::cli {

/// Keeps keys in the order given.
using JsonOutput = nlohmann::ordered_json;

/// Prints `value` as one line of ASCII on standard output.
void print_json(const JsonOutput& value);

}  // namespace bitlens::cli
