#pragma once

#include "server/openai/pictures.h"

namespace bitlens::server {

/// OpenAI's messages as chat templates expect them: a content is one string unless it has pictures,
/// which go to `pictures`, and the arguments of a call are an object.
OrderedJson read_messages(const Parameter& messages, Pictures& pictures);

}  // namespace bitlens::server
