#include "reply/parsing/parts.h"

#include <utility>

#include "reply/syntax.h"

namespace bitlens::reply {

void add_part(Parts& parts, Part::Kind kind, std::string_view text) {
  if (text.empty()) return;
  if (!parts.empty() && parts.back().kind == kind && kind != Part::Kind::call) {
    parts.back().text += text;
  } else {
    parts.push_back({kind, std::string(text)});
  }
}

std::string Prose::release(std::string_view text) {
  const size_t size = holds_space_ ? text.find_last_not_of(kWhitespace) + 1 : text.size();
  std::string ready = size > 0 ? std::exchange(space_, {}).append(text.substr(0, size)) : "";
  space_ += text.substr(size);
  return ready;
}

std::string Prose::push(std::string_view text) {
  if (drops_leading_) text = without_leading_space(text);
  if (!text.empty()) drops_leading_ = false;
  return release(filter_.push(text));
}

std::string Prose::pause(bool keeps_space) {
  const std::string ready = release(has_stopped() ? "" : filter_.take_rest());
  const std::string space = std::exchange(space_, {});
  drops_leading_ = true;
  return keeps_space ? ready + space : ready;
}

}  // namespace bitlens::reply
