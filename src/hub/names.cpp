#include "hub/names.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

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

bool is_repository(std::string_view text) {
  const size_t slash = text.find('/');
  return slash != std::string_view::npos && is_name_part(text.substr(0, slash)) &&
         is_name_part(text.substr(slash + 1));
}

/// A revision names a file of the cache, so it must stay inside its folder.
bool is_revision(std::string_view text) {
  return is_contained_path(text) && text.find('@') == std::string_view::npos;
}

/// Removes the first of `prefixes` that `text` starts with, and returns whether there was one.
bool take_prefix(std::string_view& text, std::initializer_list<std::string_view> prefixes) {
  for (const std::string_view prefix : prefixes) {
    if (!text.starts_with(prefix)) continue;
    text.remove_prefix(prefix.size());
    return true;
  }
  return false;
}

/// Removes and returns what comes before the first `separator`, which goes too.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

std::string unescape_url(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    unsigned char byte = 0;
    const bool is_escape =
        text.size() >= 3 && text[0] == '%' &&
        std::from_chars(text.data() + 1, text.data() + 3, byte, 16).ptr == text.data() + 3;
    plain += is_escape ? static_cast<char>(byte) : text[0];
    text.remove_prefix(is_escape ? 3 : 1);
  }
  return plain;
}

/// Splits `owner/name[@REVISION][:QUANT]`.
std::optional<ModelName> parse_short_name(std::string_view text) {
  const bool has_quant = text.find(':') != std::string_view::npos;
  std::string_view versioned = take_until(text, ':');
  // A mistyped "models/tiny.gguf" should not go to the network.
  for (const std::string_view extension : {".gguf", ".safetensors", ".bin", ".json"}) {
    if (!has_quant && versioned.ends_with(extension)) return std::nullopt;
  }
  const bool has_revision = versioned.find('@') != std::string_view::npos;
  ModelName name{.repository = std::string(take_until(versioned, '@')), .quant = std::string(text)};
  if (has_revision) name.revision = versioned;
  return name;
}

/// Splits what follows the hub's host: a short name, or `owner/name/VIEW/REVISION[/PATH]`.
std::optional<ModelName> parse_address(std::string_view text) {
  text = text.substr(0, text.find_first_of("?#"));
  if (text.ends_with('/')) text.remove_suffix(1);
  std::string_view rest = text;
  const std::string_view owner = take_until(rest, '/');
  const std::string_view model = take_until(rest, '/');
  if (!is_name_part(model) || !take_prefix(rest, {"tree/", "blob/", "resolve/"})) {
    return parse_short_name(text);
  }
  ModelName name{.repository = fmt::format("{}/{}", owner, model)};
  name.revision = take_prefix(rest, {"refs/pr/"}) ? "refs/pr/" : "";
  name.revision += unescape_url(take_until(rest, '/'));
  // Safetensors are of no use without the files beside them.
  const bool is_shard = rest.starts_with("model") && rest.ends_with(".safetensors") &&
                        rest.find('/') == std::string_view::npos;
  if (!is_shard) name.quant = unescape_url(rest);
  return name;
}

}  // namespace

std::optional<ModelName> parse_model_name(std::string_view text) {
  const bool has_scheme = take_prefix(text, {"https://", "http://"});
  const bool has_host = take_prefix(text, {"hf.co/", "huggingface.co/", "www.huggingface.co/"});
  if (has_scheme && !has_host) return std::nullopt;
  std::optional<ModelName> name = has_host ? parse_address(text) : parse_short_name(text);
  if (!name || !is_repository(name->repository) || !is_revision(name->revision))
    return std::nullopt;
  return name;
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
