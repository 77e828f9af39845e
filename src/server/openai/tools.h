#pragma once

#include "server/requests/chat_request.h"

namespace bitlens::server {

/// Reads a chat completion's `tools`, `tool_choice` and `parallel_tool_calls`, or the `functions`
/// and `function_call` that came before them. Returns whether it was those.
bool read_tools(Reading& reading, ChatRequest& request);

}  // namespace bitlens::server
