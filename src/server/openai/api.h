#pragma once

#include <functional>

#include "server/metrics.h"
#include "server/openai/response.h"

namespace bitlens::server {

/// A completion that has been accepted. Destroying it cancels what is left.
class Completion {
 public:
  Completion(Response response, Scheduler& scheduler, Metrics& metrics);

  bool streams() const { return response_.streams(); }

  /// Waits for the reply, and passes its body to `send` in pieces. Returns early, with false, if
  /// `send` fails or `is_abandoned`. Throws if the reply fails.
  bool deliver(const std::function<bool(std::string_view)>& send,
               const std::function<bool()>& is_abandoned);

 private:
  double age() const;

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Response response_;
  Replies replies_;
  Metrics& metrics_;
};

/// OpenAI's API, apart from HTTP. Its functions throw ApiErrors, and any thread may call them.
class Api {
 public:
  Api(ServedModel served, const SchedulerOptions& options);

  std::unique_ptr<Completion> complete(std::string_view body, bool is_chat);

  std::string list_models() const;
  std::string describe_model(const std::string& name) const;

  Metrics& metrics() { return metrics_; }
  const Scheduler& scheduler() const { return scheduler_; }

 private:
  OrderedJson model_object(const std::string& name) const;

  ServedModel served_;
  int64_t created_;
  Metrics metrics_;
  Scheduler scheduler_;
};

}  // namespace bitlens::server
