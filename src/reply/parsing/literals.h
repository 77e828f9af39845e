#pragma once

// Values as models write them: in JSON, in Python, or with a quote of their own.

#include <optional>
#include <set>
#include <string>

#include "reply/expectation.h"

namespace bitlens::reply {

/// Follows the brackets and quotes of a value as it is written.
class Nesting {
 public:
  Nesting() = default;

  /// `own_quote` is known beside " and ', and has no escapes. Empty: there is none.
  explicit Nesting(std::string own_quote) : own_quote_(std::move(own_quote)) {}

  /// Reads the start of `text`, and returns how many bytes: 0 if it needs more to tell.
  size_t read(std::string_view text);

  bool is_outside() const { return depth_ <= 0 && open_quote_.empty(); }

 private:
  std::string own_quote_;
  std::string open_quote_;
  int64_t depth_ = 0;
};

/// `text` as it stands between a JSON string's quotes.
std::string escape_json(std::string_view text);

/// Appends the JSON for the escape that starts `text`, in JSON or Python, and returns its length:
/// 0 if it is not all there.
size_t translate_escape(std::string_view text, std::string& json);

/// Nothing if `literal` is not one value.
std::optional<std::string> literal_to_json(std::string_view literal, std::string_view own_quote);

/// The names of the types that a tool's schema gives an argument. Empty: it gives none.
std::set<std::string> argument_types(const Tool& tool, const std::string& key);

/// The JSON for an argument whose markup does not say whether it is a string.
std::string untyped_to_json(std::string_view text, const std::set<std::string>& types);

}  // namespace bitlens::reply
