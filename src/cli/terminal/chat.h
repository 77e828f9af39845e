#pragma once

#include "cli/terminal/conversation.h"

namespace bitlens::cli {

/// Answers the messages and carries out the slash commands that are typed, until the user leaves.
void chat(Conversation& conversation, std::optional<int64_t> max_tokens);

}  // namespace bitlens::cli
