#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "bitlens/error.h"
#include "hub/settings.h"

namespace bitlens::hub {

/// The hub could not be reached, or refused. A cached copy may stand in.
class Unavailable : public Error {
 public:
  using Error::Error;
};

struct Request {
  std::string url;
  long timeout_seconds = 0;
  /// Tries in a row that may fail without bringing anything new.
  int attempts = 4;
  /// How many bytes are held already, asked before each try. Unset: every try starts afresh.
  std::function<uint64_t()> resume_from;
  /// Where to stop, given the bytes held. Unset: at the end of the content.
  std::function<uint64_t(uint64_t held)> stop_at;
  /// Receives the body in order. An `offset` of 0 means that it starts, or starts again.
  std::function<void(uint64_t offset, std::string_view bytes)> on_bytes;
};

/// A response's headers, by upper-case name.
using Headers = std::map<std::string, std::string>;

/// Makes GET requests, one at a time, over connections that it keeps open.
class HttpClient {
 public:
  explicit HttpClient(Settings settings);

  /// Follows redirects, and tries again after a failure that may pass. The token goes to the
  /// endpoint's own scheme, host and port only. Throws Unavailable, or what `on_bytes` throws.
  Headers get(const Request& request);

  const Settings& settings() const { return settings_; }

 private:
  struct Exchange;
  Exchange send(const std::string& url, const Request& request, uint64_t offset);
  Exchange follow_redirects(const Request& request, uint64_t offset);

  Settings settings_;
  std::shared_ptr<void> curl_;
};

}  // namespace bitlens::hub
