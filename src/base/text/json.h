#pragma once

// JSON as a tree. To read one, use json_field.h: it checks types, and it spares a source file
// <nlohmann/json.hpp>, which is slow to compile.

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace bitlens {

using Json = nlohmann::json;
using OrderedJson = nlohmann::ordered_json;

/// Parses JSON. Throws an Error, never one of the JSON library's exceptions.
Json parse_json(std::string_view text);

/// Parses JSON and keeps keys in their order. An object may have at most kMostOrderedKeys.
OrderedJson parse_ordered_json(std::string_view text);

/// Reads a model's file that must hold a JSON object. Errors name the file.
Json read_json_object(const std::filesystem::path& path);

/// Compact JSON, with U+FFFD for any bytes that are not UTF-8.
std::string dump_json(const OrderedJson& value);

/// Python writes these words into JSON, which has no such numbers.
constexpr std::string_view kNonFiniteWords[] = {"Infinity", "-Infinity", "NaN"};

/// Makes each of kNonFiniteWords a string, which does no harm in a setting that nothing reads.
std::string quote_non_finite(std::string_view text);

}  // namespace bitlens
