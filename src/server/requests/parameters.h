#pragma once

#include <vector>

#include "base/text/json_field.h"

namespace bitlens::server {

/// A value in a request. The JsonErrors that it throws become replies of 400 that name its path.
using Parameter = OrderedJsonField;

/// An object in a request, which knows which of its members have been read.
using Parameters = TrackedObject<OrderedJson>;

/// The elements of a list, which must not be too long; none if it is absent.
std::vector<Parameter> items_of(const Parameter& list);

/// A list's elements, or a string as a list of itself.
std::vector<Parameter> string_or_items(const Parameter& given);

/// The first of these spellings of one parameter that is present, or else the first.
Parameter any_spelling(Parameters& object, std::initializer_list<std::string_view> names);

/// Gathers the members that nothing has read, so that one refusal names them all.
class Unread {
 public:
  void note(const Parameters& object);

  /// Throws an ApiError if there are any.
  void refuse() const;

 private:
  std::vector<std::string> paths_;
  int64_t count_ = 0;
};

/// Throws an ApiError if any member of an object has not been read.
void refuse_unread(const Parameters& object);

}  // namespace bitlens::server
