#pragma once

#include "server/openai/fields.h"

namespace bitlens::server {

/// OpenAI's messages as chat templates expect them: each content is one string, and the arguments
/// of a call are an object.
OrderedJson read_messages(const Field& messages);

}  // namespace bitlens::server
