#pragma once

#include "base/text/json.h"
#include "reply/learning/known_forms.h"

namespace bitlens::reply {

/// The prompt for a template's variables. Empty if it refuses them.
using Render = std::function<std::string(const OrderedJson& variables)>;

/// Finds a model's syntax in what its template writes of thoughts, texts and calls. `stop_tokens`
/// are the spellings of the tokens that end a reply.
ReplySyntax learn_syntax(const Render& render, const Knows& knows,
                         std::span<const std::string> stop_tokens);

}  // namespace bitlens::reply
