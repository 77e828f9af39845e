#pragma once

// What OpenAI's completions and chat completions share.

#include <nlohmann/json.hpp>

#include "server/requests/exchange.h"

namespace bitlens::server {

/// Reads `n`, `stop` and `stream_options`, and returns whether a stream is to end with its usage.
bool read_choice_options(Reading& reading, Generating& generating);

/// The schema of `response_format`, or of llama.cpp's `json_schema`. Absent for plain text.
Parameter read_response_schema(Reading& reading);

/// Writes a list of choices: as chunks while updates come, or as one object at the end.
class ChoicesWriter : public Writer {
 public:
  struct Envelope {
    std::string id;
    std::string object;
    std::string model;
    bool streams;
    bool streams_usage;
  };

  explicit ChoicesWriter(Envelope envelope);

  std::string add(const Update& update, const Usage& usage) final;
  std::string finish(const Usage& usage, const OrderedJson& extras) final;
  std::string fail(const ApiError& error) final { return event(error.to_json()); }

 protected:
  /// "stop", "length", or null while a reply goes on.
  static OrderedJson finish_reason(const Update& update);

  /// What an update adds to its choice in a stream. Null: nothing.
  virtual OrderedJson write(const Update& update) = 0;

  /// Turns all that was written of a choice, joined, into its form outside a stream.
  virtual void finish_whole(OrderedJson& /*choice*/) const {}

 private:
  OrderedJson wrap(OrderedJson choices) const;

  Envelope envelope_;
  int64_t created_;
  OrderedJson choices_;  ///< All that has been written, unless it is streamed.
};

}  // namespace bitlens::server
