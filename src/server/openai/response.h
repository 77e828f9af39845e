#pragma once

#include "server/openai/exchange.h"

namespace bitlens::server {

/// `prefix` and 24 random hexadecimal digits.
std::string random_id(std::string_view prefix);

/// The body of the reply to an exchange: events as updates come, or one object at the end.
class Response {
 public:
  Response(Exchange exchange, std::string model_name);

  /// The requests to submit, which it gives up.
  std::vector<Request> take_requests() { return std::move(exchange_.requests); }

  bool streams() const { return exchange_.streams; }

  /// Takes in an update, and returns what is to be sent for it, which may be nothing.
  std::string add(const Update& update);

  /// What is to be sent after the last update.
  std::string finish();

 private:
  OrderedJson envelope(OrderedJson choices) const;
  OrderedJson usage() const;

  Exchange exchange_;
  std::string id_;
  std::string model_name_;
  int64_t created_;
  std::shared_ptr<OrderedJson> choices_;  ///< All that has been written, unless it is streamed.
  int64_t prompt_tokens_ = 0;
  int64_t reused_tokens_ = 0;
  int64_t reply_tokens_ = 0;
};

/// `data` as a server-sent event.
std::string event(std::string_view data);

}  // namespace bitlens::server
