#pragma once

#include <memory>
#include <string>

#include "bitlens/scheduler.h"
#include "server/served_model.h"

namespace bitlens::server {

struct HttpOptions {
  std::string host = "127.0.0.1";
  int port = 8080;      ///< 0: any that is free.
  std::string api_key;  ///< Empty: none is asked for.
  uint64_t body_bytes = 8'000'000;
  std::vector<std::string> allowed_origins;  ///< Web pages that may use the server, or "*".
  int64_t connections = 4096;
  /// To send a request's head, and again its body. A client may also stop reading for so long.
  int64_t timeout_seconds = 30;
};

/// Serves the API on threads of its own, from when it is made.
class HttpServer {
 public:
  /// Throws if it cannot listen there.
  HttpServer(ServedModel served, const HttpOptions& http, const SchedulerOptions& scheduling);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  /// Drains: new requests get a 503 while those that were accepted are finished.
  ~HttpServer();

  int port() const;

  /// Whether only this machine can reach it.
  bool is_loopback() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace bitlens::server
