#pragma once

#include "server/requests/exchange.h"

namespace bitlens::server {

/// Reads what every API that generates shares: sampling, `stream`, edits of the model, and the
/// wish for its internals.
Generating read_generating(Reading& reading);

std::vector<std::string> read_stops(const Parameter& stop);

/// A limit on a reply's tokens. Nothing if it is absent, or llama.cpp's -1.
std::optional<int64_t> read_max_tokens(const Parameter& most);

}  // namespace bitlens::server
