#include "hub/names.h"

#include <fmt/format.h>

#include <algorithm>

namespace bitlens::hub {
namespace {

bool is_name_character(char c) {
  const bool letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  return letter || (c >= '0' && c <= '9') || c == '-' || c == '_' || c == '.';
}

/// The hub's rule for an owner or a name. "--" is kept for joining the two in the cache.
bool is_name_part(std::string_view part) {
  constexpr size_t kLongest = 96;
  if (part.empty() || part.size() > kLongest) return false;
  if (part.front() == '.' || part.front() == '-' || part.back() == '.') return false;
  if (part.find("--") != std::string_view::npos) return false;
  return std::ranges::all_of(part, is_name_character);
}

}  // namespace

std::optional<ModelName> parse_model_name(std::string_view text) {
  const size_t colon = text.find(':');
  const std::string_view repository = text.substr(0, colon);
  const size_t slash = repository.find('/');
  if (slash == std::string_view::npos || !is_name_part(repository.substr(0, slash)) ||
      !is_name_part(repository.substr(slash + 1))) {
    return std::nullopt;
  }
  if (colon != std::string_view::npos) {
    return ModelName{std::string(repository), std::string(text.substr(colon + 1))};
  }
  // A mistyped "models/tiny.gguf" should not go to the network.
  for (const std::string_view extension : {".gguf", ".safetensors", ".bin", ".json"}) {
    if (repository.ends_with(extension)) return std::nullopt;
  }
  return ModelName{std::string(repository), ""};
}

bool is_contained_path(std::string_view path) {
  if (std::ranges::any_of(path, [](unsigned char c) { return c < ' ' || c == '\\'; })) return false;
  while (true) {
    const size_t slash = path.find('/');
    const std::string_view part = path.substr(0, slash);
    if (part.empty() || part == "." || part == "..") return false;
    if (slash == std::string_view::npos) return true;
    path.remove_prefix(slash + 1);
  }
}

bool is_hash(std::string_view text, size_t length) {
  return text.size() == length &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string escape_url_path(std::string_view path) {
  std::string escaped;
  for (const char c : path) {
    if (is_name_character(c) || c == '/') {
      escaped += c;
    } else {
      escaped += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return escaped;
}

std::string to_upper(std::string_view text) {
  std::string upper(text);
  for (char& c : upper) {
    if (c >= 'a' && c <= 'z') c = static_cast<char>(c - 'a' + 'A');
  }
  return upper;
}

}  // namespace bitlens::hub
