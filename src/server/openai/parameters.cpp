#include "server/openai/parameters.h"

#include <fmt/format.h>

#include "server/openai/api_error.h"

namespace bitlens::server {

std::vector<Parameter> items_of(const Parameter& list) {
  // Far more messages, prompts or tools than any context holds.
  constexpr size_t kLongestList = 1 << 16;
  if (!list.present()) return {};
  if (list.size() > kLongestList) list.expected(fmt::format("at most {} items", kLongestList));
  return list.elements();
}

void refuse_unread(const Parameters& object) {
  if (const std::optional<Parameter> unread = object.first_unread()) {
    throw ApiError(400, unread->path() + ": this parameter is not supported", unread->path(),
                   "unsupported_parameter");
  }
}

}  // namespace bitlens::server
