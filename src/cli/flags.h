#pragma once

// Options of each kind of value. Only options.cpp includes this, as CLI11 is slow to compile.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "cli/options.h"

namespace bitlens::cli {

constexpr int64_t kLargestCount = std::numeric_limits<int32_t>::max();

using TextHandler = std::function<void(const std::string&)>;

inline CLI::Option* add_text(CLI::App& app, const std::string& name, const std::string& help,
                             const TextHandler& store) {
  return app.add_option_function<std::string>(name, store, help);
}

inline CLI::Option* add_optional(CLI::App& app, const std::string& name,
                                 std::optional<std::string>& value, const std::string& help) {
  return add_text(app, name, help, [&value](const std::string& text) { value = text; });
}

/// Every remaining word. CLI11 splits a word such as "[a, b]" if it is an extra one, so all of them
/// are expected.
inline CLI::Option* add_words(CLI::App& app, const std::string& name,
                              std::vector<std::string>& words, const std::string& help) {
  return app.add_option(name, words, help)
      ->take_all()
      ->expected(1 << 20, -1)
      ->allow_extra_args(false)
      ->option_text("...");
}

/// Decimal only: CLI11 would read 010 as eight, and an empty word as zero.
template <class Integer>
Integer parse_integer(const std::string& name, const std::string& text, Integer least,
                      Integer most) {
  Integer number = 0;
  const char* end = text.data() + text.size();
  const std::from_chars_result result = std::from_chars(text.data(), end, number);
  if (result.ec != std::errc() || result.ptr != end || number < least || number > most) {
    throw UsageError(fmt::format("{}: expected a whole number from {} to {}, found '{}'", name,
                                 least, most, text));
  }
  return number;
}

template <class Count>
CLI::Option* add_count(CLI::App& app, const std::string& name, Count& value, int64_t least,
                       const std::string& help) {
  const auto store = [&value, name, least](const std::string& text) {
    value = static_cast<Count>(parse_integer(name, text, least, kLargestCount));
  };
  return add_text(app, name, help, store)->type_name("N");
}

inline double parse_number(const std::string& name, const std::string& text) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0')
    throw UsageError(fmt::format("{}: expected a number, found '{}'", name, text));
  return number;
}

inline CLI::Option* add_number(CLI::App& app, const std::string& name, double& value,
                               const std::string& help) {
  const auto store = [&value, name](const std::string& text) { value = parse_number(name, text); };
  return add_text(app, name, help, store)->type_name("X")->default_str(fmt::format("{}", value));
}

/// The option is in megabytes, and the value in bytes.
template <class Bytes>
CLI::Option* add_megabytes(CLI::App& app, const std::string& name, Bytes& value,
                           const std::string& help) {
  const auto store = [&value, name](const std::string& text) {
    const double bytes = 1e6 * parse_number(name, text);
    if (!(bytes >= 1 && bytes <= 1e18))
      throw UsageError(fmt::format("{}: expected megabytes above 0, found '{}'", name, text));
    value = static_cast<uint64_t>(std::llround(bytes));
  };
  return add_text(app, name, help, store)->type_name("MB");
}

}  // namespace bitlens::cli
