#pragma once

#include "jinja/value.h"

namespace bitlens::jinja {

/// `subject.name`: a method if there is one, else an item, else undefined.
Value get_attribute(const Value& subject, const Value& name);

/// `subject[key]`: an item if there is one, else a method, else undefined.
Value get_item(const Value& subject, const Value& key);

/// `subject[start:stop:step]`, where a part that is left out is none.
Value get_slice(const Value& subject, const Value& start, const Value& stop, const Value& step);

}  // namespace bitlens::jinja
