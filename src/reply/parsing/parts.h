#pragma once

#include <string>
#include <vector>

#include "base/text/stop_filter.h"

namespace bitlens::reply {

/// A piece of a reply, in the order in which it was written.
struct Part {
  enum class Kind : uint8_t {
    thought,
    text,
    call,       ///< Its text is the function's name.
    arguments,  ///< More of the last call's JSON object.
  };

  Kind kind;
  std::string text;
};

using Parts = std::vector<Part>;

/// Appends to `parts`, joining what is of one kind.
void add_part(Parts& parts, Part::Kind kind, std::string_view text);

/// Passes on a thought or a text as it grows, without the whitespace that borders on markup.
class Prose {
 public:
  /// It ends at any of `stops`. With `holds_space`, whitespace waits for what follows it.
  Prose(const std::vector<std::string>& stops, bool holds_space)
      : filter_(stops), holds_space_(holds_space) {}

  std::string push(std::string_view text);

  /// At markup, or at the end: returns what was held back.
  std::string pause(bool keeps_space);

  void drop_leading_space(bool drops = true) { drops_leading_ = drops; }
  bool has_stopped() const { return filter_.has_stopped(); }
  const std::string& met_stop() const { return filter_.met(); }

 private:
  std::string release(std::string_view text);

  StopFilter filter_;
  std::string space_;
  bool holds_space_;
  bool drops_leading_ = false;
};

}  // namespace bitlens::reply
