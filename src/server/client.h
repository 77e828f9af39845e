#pragma once

#include <string>
#include <string_view>

namespace bitlens::server {

constexpr const char* kJsonType = "application/json";

/// A reply that is sent whole.
struct Document {
  std::string body;
  const char* type = kJsonType;
  int status = 200;
};

/// Whoever has sent a request, apart from how.
class Client {
 public:
  virtual ~Client() = default;

  /// Starts a stream of events, if need be, and adds to it. It waits for a client that lags.
  virtual void stream(std::string_view events) = 0;

  virtual bool has_left() = 0;
};

}  // namespace bitlens::server
