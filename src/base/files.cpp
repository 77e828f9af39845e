#include "base/files.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/mapped_file.h"

namespace bitlens {
namespace {

/// Copying and printing a value recurse, so unbounded nesting could overflow the stack.
void check_extent(std::string_view text, size_t most_keys) {
  constexpr size_t kDeepest = 128;
  std::vector<size_t> keys;  // Of each object or array that is open.
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') in_string = !in_string;
    if (in_string) {
      if (text[i] == '\\') ++i;
    } else if (text[i] == '[' || text[i] == '{') {
      if (keys.size() == kDeepest) fail("invalid JSON: nested more than {} deep", kDeepest);
      keys.push_back(0);
    } else if (!keys.empty()) {
      if (text[i] == ':' && ++keys.back() > most_keys)
        fail("invalid JSON: an object has more than {} keys", most_keys);
      if (text[i] == ']' || text[i] == '}') keys.pop_back();
    }
  }
}

template <class Value>
Value parse_as(std::string_view text, size_t most_keys) {
  check_extent(text, most_keys);
  try {
    return Value::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.NAME] what happened"
    fail("invalid JSON: {}", message.substr(message.find("] ") + 2, 200));
  }
}

}  // namespace

std::string read_file(const std::filesystem::path& path) {
  return std::string(FileBytes::map(path).text());
}

Json parse_json(std::string_view text) { return parse_as<Json>(text, text.size()); }

OrderedJson parse_ordered_json(std::string_view text) { return parse_as<OrderedJson>(text, 4096); }

Json read_json_object(const std::filesystem::path& path) {
  const FileBytes file = FileBytes::map(path);
  return with_context(path.string(), [&] {
    reject_placeholder(file.text());
    Json value = parse_json(file.text());
    if (!value.is_object()) fail("expected a JSON object, found {}", value.type_name());
    return value;
  });
}

void reject_placeholder(std::string_view content) {
  if (content.starts_with("version https://git-lfs")) {
    fail("this is a git-LFS pointer, not the file itself; fetch it with `git lfs pull`");
  }
  std::string start(content.substr(0, 256));
  start.erase(0, start.find_first_not_of(" \t\r\n\xEF\xBB\xBF"));
  std::ranges::transform(start, start.begin(), [](unsigned char c) { return std::tolower(c); });
  if (start.starts_with("<!doctype html") || start.starts_with("<html")) {
    fail("this is a web page, not weights; download the raw file again");
  }
}

}  // namespace bitlens
