#pragma once

#include <mutex>

#include "server/client.h"
#include "server/metrics.h"
#include "server/requests/exchange.h"

namespace bitlens::server {

/// The routes, apart from HTTP. Its functions throw ApiErrors, and any thread may call them.
class Api {
 public:
  Api(ServedModel served, const SchedulerOptions& options);

  /// Answers at once.
  Document get(std::string_view path) const;

  /// Waits for the model. Returns nothing if it has streamed the reply to `client`.
  std::optional<Document> post(std::string_view path, std::string_view body, Client& client);

  /// The error, in the form of the API that `path` belongs to.
  static Document describe_error(std::string_view path, const ApiError& error);

  Metrics& metrics() { return metrics_; }

 private:
  std::optional<Document> run(Exchange exchange, Client& client);
  OrderedJson model_object(const std::string& name) const;
  const Embedder& embedder();

  ServedModel served_;
  int64_t created_;
  Metrics metrics_;
  std::optional<Scheduler> scheduler_;  ///< Unset if only an encoder is served.
  std::mutex large_body_mutex_;
  std::mutex embedding_mutex_;
  std::optional<Embedder> decoder_as_embedder_;  ///< Made on first use.
};

}  // namespace bitlens::server
