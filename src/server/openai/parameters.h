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

/// Throws an ApiError that names a member which nothing has read, if there is one.
void refuse_unread(const Parameters& object);

}  // namespace bitlens::server
