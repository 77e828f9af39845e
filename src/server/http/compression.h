#pragma once

#include <string>

#include "server/api_error.h"

namespace bitlens::server {

ApiError body_too_long(uint64_t most_bytes);

/// A body that came with a Content-Encoding of gzip, deflate, br or none. Throws an ApiError.
std::string decompress(std::string body, std::string_view encoding, uint64_t most_bytes);

}  // namespace bitlens::server
