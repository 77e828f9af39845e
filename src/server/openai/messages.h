#pragma once

#include "server/openai/parameters.h"

namespace bitlens::server {

/// OpenAI's messages as chat templates expect them: each content is one string, and the arguments
/// of a call are an object.
OrderedJson read_messages(const Parameter& messages);

}  // namespace bitlens::server
