#pragma once

// cpp-httplib 0.11 does not tell a handler its socket, so it is found by its two ends.

#include <string>
#include <vector>

namespace bitlens::server {

struct Connection {
  int descriptor = -1;
  std::string remote_host;
  int remote_port = 0;

  /// Whether the client has closed the connection.
  bool is_abandoned() const;
};

/// This process's connections that came in on `port`.
std::vector<Connection> connections_to(int port);

}  // namespace bitlens::server
