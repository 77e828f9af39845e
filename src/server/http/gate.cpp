#include "server/http/gate.h"

#include <fmt/format.h>
#include <openssl/crypto.h>
#include <strings.h>

#include <algorithm>

#include "server/api_error.h"

namespace bitlens::server {
namespace {

bool starts_in_any_case(std::string_view text, std::string_view start) {
  return text.size() >= start.size() && strncasecmp(text.data(), start.data(), start.size()) == 0;
}

/// By its name alone. Any other name could have been made to point here.
bool is_loopback_origin(std::string_view origin) {
  const size_t scheme = origin.find("://");
  if (scheme == std::string_view::npos) return false;
  std::string_view host = origin.substr(scheme + 3);
  if (const size_t colon = host.find_last_not_of("0123456789");
      colon != std::string_view::npos && host[colon] == ':')
    host = host.substr(0, colon);
  const bool is_numeric = host.find_first_not_of("0123456789.") == std::string_view::npos;
  return host == "localhost" || host == "[::1]" || (is_numeric && host.starts_with("127."));
}

}  // namespace

bool Gate::shares_with(std::string_view origin) const {
  return !origin.empty() && std::ranges::any_of(origins_, [&](std::string_view allowed) {
    if (allowed.ends_with('/')) allowed.remove_suffix(1);
    return allowed == "*" ||
           (allowed.size() == origin.size() && starts_in_any_case(origin, allowed));
  });
}

void Gate::check_origin(std::string_view origin) const {
  if (origin.empty() || !key_.empty() || !is_loopback_ || is_loopback_origin(origin) ||
      shares_with(origin))
    return;
  throw ApiError(
      403,
      fmt::format("a web page from {0} may not use this server; to let it, pass --allow-origin {0}",
                  origin),
      "", "origin_not_allowed");
}

void Gate::check_key(std::string_view authorization, std::string_view api_key) const {
  constexpr std::string_view kScheme = "Bearer ";
  const auto is_key = [&](std::string_view given) {
    return given.size() == key_.size() &&
           CRYPTO_memcmp(given.data(), key_.data(), key_.size()) == 0;
  };
  const bool is_bearer = starts_in_any_case(authorization, kScheme);
  if (key_.empty() || is_key(api_key) ||
      (is_bearer && is_key(authorization.substr(kScheme.size()))))
    return;
  throw ApiError(401, R"(expected the API key, as "Authorization: Bearer KEY" or "x-api-key: KEY")",
                 "", "invalid_api_key");
}

}  // namespace bitlens::server
