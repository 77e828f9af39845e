#pragma once

#include "server/requests/chat_request.h"

namespace bitlens::server {

/// Reads the `messages` of a chat completion, and whether the last is to be continued.
void read_messages(Reading& reading, ChatRequest& request);

}  // namespace bitlens::server
