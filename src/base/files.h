#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace bitlens {

using Json = nlohmann::json;
using OrderedJson = nlohmann::ordered_json;

/// The whole content of a file.
std::string read_file(const std::filesystem::path& path);

/// Parses JSON. Throws an Error, never one of the JSON library's exceptions.
Json parse_json(std::string_view text);

/// The same, keeping keys in their order. Finding one is then a search, so an object may have at
/// most 4,096.
OrderedJson parse_ordered_json(std::string_view text);

/// Throws for a text that is nested too deep, or has too many values, to be parsed safely.
void check_json_extent(std::string_view text);

/// Python writes these words into JSON, which has no such numbers.
constexpr std::string_view kNonFiniteWords[] = {"Infinity", "-Infinity", "NaN"};

/// Makes those words strings, which do no harm in a setting that nothing reads.
std::string quote_non_finite(std::string_view text);

/// Reads a file that must hold a JSON object, as people save it. Errors name the file.
Json read_json_object(const std::filesystem::path& path);

/// Throws, saying what they are, if `content` opens a git-LFS pointer or a web page, which is what
/// a failed download leaves under a model's name.
void reject_placeholder(std::string_view content);

}  // namespace bitlens
