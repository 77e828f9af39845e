#include "base/files.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/limits.h"
#include "base/os/mapped_file.h"
#include "base/text/saved_text.h"

namespace bitlens {
namespace {

/// Calls `visit(place)` for each byte that is outside the strings of a JSON text.
template <class Visit>
void for_each_unquoted(std::string_view text, const Visit& visit) {
  bool in_string = false;
  for (size_t place = 0; place < text.size(); ++place) {
    if (text[place] == '"') {
      in_string = !in_string;
    } else if (!in_string) {
      visit(place);
    } else if (text[place] == '\\') {
      ++place;
    }
  }
}

/// Copying and printing a value recurse, so unbounded nesting could overflow the stack.
void check_extent(std::string_view text, size_t most_keys) {
  std::vector<size_t> keys;  // Of each object or array that is open.
  size_t values = 0;
  for_each_unquoted(text, [&](size_t place) {
    const char sign = text[place];
    if (sign == '[' || sign == '{') keys.push_back(0);
    if (keys.size() > kDeepestJson) fail("invalid JSON: nested more than {} deep", kDeepestJson);
    if (keys.empty()) return;
    if ((sign == ',' || sign == '[' || sign == '{') && ++values > kMostValues)
      fail("invalid JSON: it has more than {} values", kMostValues);
    if (sign == ':' && ++keys.back() > most_keys)
      fail("invalid JSON: an object has more than {} keys", most_keys);
    if (sign == ']' || sign == '}') keys.pop_back();
  });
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

void check_json_extent(std::string_view text) { check_extent(text, text.size()); }

std::string quote_non_finite(std::string_view text) {
  std::string quoted;
  size_t copied = 0;
  for_each_unquoted(text, [&](size_t place) {
    for (const std::string_view word : kNonFiniteWords) {
      if (place < copied || !text.substr(place).starts_with(word)) continue;
      quoted.append(text.substr(copied, place - copied)).append(fmt::format("\"{}\"", word));
      copied = place + word.size();
    }
  });
  return quoted.append(text.substr(copied));
}

Json read_json_object(const std::filesystem::path& path) {
  const std::string text = quote_non_finite(read_saved_text(path));
  return with_context(path.string(), [&] {
    Json value = parse_json(text);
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
