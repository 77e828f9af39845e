#pragma once

// What OpenAI's completions and chat completions share.

#include <nlohmann/json.hpp>

#include "server/requests/exchange.h"

namespace bitlens::server {

/// What a list of choices is to hold beside them.
struct ChoiceExtras {
  bool streams_usage = false;
  bool has_token_ids = false;
};

/// Reads `n`, `stop`, `stream_options` and `return_token_ids`.
ChoiceExtras read_choice_options(Reading& reading, Generating& generating);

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
    ChoiceExtras extras;
  };

  explicit ChoicesWriter(Envelope envelope);

  std::string add(const Update& update, const Usage& usage) final;
  std::string finish(const Usage& usage, const OrderedJson& extras) final;
  std::string fail(const ApiError& error) final { return event(error.to_json()); }

 protected:
  /// "stop", "length", or null while a reply goes on.
  static OrderedJson finish_reason(const Update& update);

  /// What an update adds to its choice in a stream. Null for nothing, unless `is_needed`.
  virtual OrderedJson write(const Update& update, bool is_needed) = 0;

  /// Turns all that was written of a choice, joined, into its form outside a stream.
  virtual void finish_whole(OrderedJson& /*choice*/) const {}

 private:
  OrderedJson wrap(OrderedJson choices) const;

  Envelope envelope_;
  int64_t created_;
  OrderedJson choices_;  ///< All that has been written, unless it is streamed.
};

}  // namespace bitlens::server
