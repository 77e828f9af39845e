#pragma once

#include "server/http/http_server.h"

namespace bitlens::server {

/// Who may use the server.
class Gate {
 public:
  Gate(const HttpOptions& options, bool is_loopback)
      : key_(options.api_key), origins_(options.allowed_origins), is_loopback_(is_loopback) {}

  /// Whether a browser may let a page of this origin read replies.
  bool shares_with(std::string_view origin) const;

  // Each throws an ApiError for a request that may not go on. A header that is absent is empty.
  void check_origin(std::string_view origin) const;
  void check_key(std::string_view authorization, std::string_view api_key) const;

 private:
  std::string key_;
  std::vector<std::string> origins_;
  bool is_loopback_;
};

}  // namespace bitlens::server
