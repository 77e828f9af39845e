#pragma once

#include <string>
#include <vector>

#include "base/text/json_field.h"

namespace bitlens::reply {

struct Tool {
  std::string name;
  OrderedJsonField parameters;  ///< A schema, if present.
  bool is_strict = false;
};

/// What a request asks of a reply.
struct Expectation {
  std::vector<Tool> tools;  ///< Those that may be called.
  bool must_call = false;
  bool may_call_several = true;
  bool holds_calls = false;        ///< Even if no tool is strict.
  OrderedJsonField schema;         ///< Of the text, if present.
  std::vector<std::string> stops;  ///< They end the text, but not a thought or a call.
  /// A call is passed on as it is written. Otherwise one that turns out malformed stays text.
  bool streams_calls = false;
  std::optional<std::string> continued;  ///< The assistant's text so far, which ends the prompt.
  /// If not, that text is fed after the prompt, which may have opened a thought.
  bool is_continued_in_prompt = true;

  /// Null if there is no such tool.
  const Tool* find(std::string_view name) const {
    for (const Tool& tool : tools) {
      if (tool.name == name) return &tool;
    }
    return nullptr;
  }
};

/// JSON's own empty() is false for every string.
bool is_empty_string(const OrderedJson& value);

}  // namespace bitlens::reply
