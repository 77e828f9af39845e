#include "server/requests/parameters.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "server/api_error.h"

namespace bitlens::server {

std::vector<Parameter> items_of(const Parameter& list) {
  // Far more messages, prompts or tools than any context holds.
  constexpr size_t kLongestList = 1 << 16;
  if (!list.present()) return {};
  if (list.size() > kLongestList) list.expected(fmt::format("at most {} items", kLongestList));
  return list.elements();
}

std::vector<Parameter> string_or_items(const Parameter& given) {
  return given.is_string() ? std::vector{given} : items_of(given);
}

Parameter any_spelling(Parameters& object, std::initializer_list<std::string_view> names) {
  Parameter chosen = object[*names.begin()];
  for (const std::string_view name : names) {
    const Parameter other = object[name];
    if (!chosen.present() && other.present()) chosen = other;
  }
  return chosen;
}

void Unread::note(const Parameters& object) {
  constexpr size_t kMostNamed = 50;
  for (const Parameter& member : object.unread()) {
    if (paths_.size() < kMostNamed) paths_.push_back(member.path());
    ++count_;
  }
}

void Unread::refuse() const {
  if (count_ == 0) return;
  const int64_t more = count_ - std::ssize(paths_);
  throw ApiError(400,
                 fmt::format("{}{}: {} not supported", fmt::join(paths_, ", "),
                             more > 0 ? fmt::format(" and {} more", more) : "",
                             count_ == 1 ? "this parameter is" : "these parameters are"),
                 paths_[0], "unsupported_parameter");
}

void refuse_unread(const Parameters& object) {
  Unread unread;
  unread.note(object);
  unread.refuse();
}

}  // namespace bitlens::server
