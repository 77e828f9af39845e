#pragma once

#include <optional>

#include "server/client.h"

namespace bitlens::server {

/// The page may load only its own files, and talk only to its own server.
constexpr const char* kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// The file of the page at "/" or "/page/NAME". Nothing for any other path.
std::optional<Document> find_page_file(std::string_view path);

}  // namespace bitlens::server
