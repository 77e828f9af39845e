#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace bitlens::hub {

struct ModelName {
  std::string repository;         ///< "owner/name".
  std::string revision = "main";  ///< A branch, tag or commit.
  std::string quant;              ///< What follows the colon, or the file that an address leads to.
};

/// Splits `[hf.co/]owner/name[@REVISION][:QUANT]`, or the address of a repository or of a file in
/// it. Gives nothing for text that can only be a path.
std::optional<ModelName> parse_model_name(std::string_view text);

/// Whether `path`, joined to a folder, stays inside that folder.
bool is_contained_path(std::string_view path);

/// Whether `text` is `length` lower-case hexadecimal digits.
bool is_hash(std::string_view text, size_t length);

/// Percent-encodes all of `path` but its slashes.
std::string escape_url_path(std::string_view path);

/// Changes ASCII letters only, whatever the locale.
std::string to_upper(std::string_view text);

}  // namespace bitlens::hub
